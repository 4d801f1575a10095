# @package _global_
arch:
  _target_: dota_draft.models.pairwise.Pairwise
  factors: 16
  l2: 20.0  # times the squared weights, added to the loss summed over the training split
lr: 0.01
weight_decay: 0.0
