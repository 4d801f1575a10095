question: From how many simulated matches does a neural residual find what pairs cannot express?
seeds: 3
settings:
  snapshot: simulated
  diagnostics.answer_key: true
grid:
  simulation.matches: [10000, 100000, 1000000, 10000000]
  recipe: [quick, best]  # pairs alone, and pairs with the residual
measures: [scored, 5v5]
