# @package _global_
# Hero strengths that vary with rank, and factorised synergies and counters.
arch:
  _target_: dota_draft.models.pairwise.Pairwise
  factors: 16  # The rank of the synergy and counter tables
  # Weighs the squared weights against the loss summed over the training split, so its pull fades as data grows
  l2: 20.0
lr: 0.01
weight_decay: 0.0
