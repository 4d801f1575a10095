# @package _global_
# PyTorch's AdamW.
optimizer:
  _target_: torch.optim.AdamW
  betas: [0.9, 0.999]  # The decays of its two moving averages
  fused: true  # Use PyTorch's fused kernel
