# @package _global_
# A signed weight for each hero, and a bias for the side and the rank.
arch:
  _target_: dota_draft.models.linear.Linear
  # Weighs the squared weights against the loss summed over the training split, so its pull fades as data grows
  l2: 10.0
lr: 0.01
weight_decay: 0.0
