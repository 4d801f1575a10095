# It needs the extra `lightgbm`.
question: Does LightGBM beat the neural arms?
seeds: 3
arms:  # the neural ones are those of `models`, whose runs they share
  lightgbm: {arch: lightgbm}
  lightgbm complete: {arch: lightgbm, mask: complete}
  best: {recipe: best}
  hybrid: {arch: hybrid}
  linear: {arch: linear}
  set: {arch: set}
  transformer: {arch: transformer}
baseline: lightgbm
measures: [scored, 5v5]
