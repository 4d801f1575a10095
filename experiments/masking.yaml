question: Does training on partial drafts matter more than the architecture?
seeds: 3
grid:
  arch: [transformer, set]
  mask: [complete, uniform]
arms:
  linear uniform: {arch: linear, mask: uniform}
measures: [scored, 1v1, 5v5, enemy_gain]
