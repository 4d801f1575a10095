# @package _global_
# Most of what `best` gains, in a few seconds.
defaults:
  - override /arch: pairwise
  - override /target: teacher

target:
  residual: false
warm_start: true
epochs: 30
enough_steps: 450
