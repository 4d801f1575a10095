question: Does lower log loss mean better picks, and at which pick?
seeds: 3
arms:
  best: {recipe: best}
  linear: {arch: linear}
  set: {arch: set}
  transformer: {arch: transformer}
baseline: linear
measures: [worth, scored]
by: [pick]
