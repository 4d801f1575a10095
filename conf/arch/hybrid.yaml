# @package _global_
# `pairwise` plus a small network over each team's composition, which starts at zero. It takes the keys of `pairwise`
# too.
defaults:
  - pairwise
  - _self_

arch:
  _target_: dota_draft.models.pairwise.Hybrid
  traits: 16  # The size of that network's hero embedding
  width: 64  # The size of its hidden layer
