question: Does the advice beat a table of shrunk pair win rates?
seeds: 3
folds: 5
arms:
  best: {recipe: best}
  quick: {recipe: quick}
measures: [replay_over_shrunk, replay_gain]
