# @package _global_
# Most of what `best` gains, in a few seconds.
defaults:
  - override /arch: pairwise
  - override /target: teacher

target:
  residual: false
warm_start: true
min_lineups: 30000
epochs: 30
enough_steps: 450
