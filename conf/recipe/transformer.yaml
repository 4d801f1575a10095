# @package _global_
# The best recipe found for the slot Transformer. Its values were chosen on a hold-out inside a training split.
defaults:
  - override /arch: transformer
  - override /target: teacher
  - override /mask: mixed
  - override /optimizer: muon
  - override /augment: swap

arch:
  width: 192
  layers: 1
  init: even
  signed: 0.5  # pair effects need to know both who a hero is and which side it is on
epochs: 100
enough_steps: 900
lr: 0.001
weight_decay: 0.1
warmup: 0.03
decay: linear
