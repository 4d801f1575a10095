# @package _global_
# For players. It needs no tuning: the teacher fits its own priors, and the length follows the number of matches.
defaults:
  - override /arch: hybrid
  - override /target: teacher

warm_start: true
min_lineups: 30000
epochs: 100
enough_steps: 600
