question: Which model should a player train?
seeds: 3
settings:
  diagnostics.replay: true
arms:
  best: {recipe: best}
  quick: {recipe: quick}
  pairwise: {arch: pairwise}
  hybrid: {arch: hybrid}
  linear: {arch: linear}
  set: {arch: set}
  transformer: {arch: transformer}
baseline: best
measures: [scored, 5v5, enemy_gain, replay_gain]
