# @package _global_
defaults:
  - pairwise
  - _self_

arch:
  _target_: dota_draft.models.pairwise.Hybrid
  traits: 16  # the residual's hero embedding
  width: 64  # and its hidden layer
