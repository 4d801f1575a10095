# @package _global_
# The best found for a Transformer with no teacher. Outcomes are noisy, so it is narrow and keeps an average of weights.
defaults:
  - override /arch: transformer
  - override /mask: mixed
  - override /optimizer: muon
  - override /augment: swap

arch:
  layers: 1
  init: even
  signed: 0.5
lr: 0.001
weight_decay: 0.05
warmup: 0.03
decay: none
ema: 0.998
