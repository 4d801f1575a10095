# @package _global_
optimizer:  # also gets the run's lr and weight_decay
  _target_: torch.optim.AdamW
  betas: [0.9, 0.999]
  fused: true
