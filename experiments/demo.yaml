# It is `masking` in miniature, on simulated matches, for `make demo`.
question: Does training on partial drafts matter more than the architecture?
seeds: 4
settings:
  snapshot: simulated
  simulation.matches: 50000
  epochs: 5
  batch_size: 512
  diagnostics.min_games: 20  # 5,000 validation matches leave no pair with the usual 300 games
  diagnostics.min_candidates: 10
grid:
  arch: [transformer, set]
  mask: [complete, uniform]
arms:
  linear uniform: {arch: linear, mask: uniform}
measures: [scored, 1v1, 5v5, enemy_gain]
