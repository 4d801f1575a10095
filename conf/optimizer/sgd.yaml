# @package _global_
optimizer:
  _target_: torch.optim.SGD
  momentum: 0.9
  fused: true
lr: 0.03  # at AdamW's rate it barely moves
weight_decay: 0.0001  # SGD adds it to the gradient
