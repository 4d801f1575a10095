question: How much data does each model need?
seeds: 2
grid:
  recipe: [best, transformer, reference]
  train_fraction: [0.03, 0.1, 0.3, 1.0]  # the held-out matches stay the same, so every difference is paired
where:
  recipe=reference: {arch: linear, epochs: 400, enough_steps: 2000}  # a few matches need many epochs
measures: [5v5, scored]
