# @package _global_
# PyTorch's SGD. It needs several times as many epochs as AdamW.
optimizer:
  _target_: torch.optim.SGD
  momentum: 0.9  # Its momentum
  fused: true  # Use PyTorch's fused kernel
lr: 0.03  # at AdamW's rate it barely moves
weight_decay: 0.0001  # SGD adds it to the gradient
