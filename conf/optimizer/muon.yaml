# @package _global_
optimizer:  # Muon for the layers' matrices and the hero table, and AdamW at the run's lr for the rest
  _target_: dota_draft.training.optimizers.muon
  matrix_lr: 0.003
  momentum: 0.9
