# @package _global_
# Muon for matrices of at least 16 × 16, the hero table included, and AdamW at `lr` for the rest. `linear` and
# `pairwise` have no such matrix.
optimizer:
  _target_: dota_draft.training.optimizers.muon
  matrix_lr: 0.003  # Muon's peak learning rate
  momentum: 0.9  # Muon's momentum
