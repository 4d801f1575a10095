# It needs later matches to judge on: `eval_snapshot=OTHER`.
question: Does a model keep its lead on another sample, week by week?
seeds: 2
settings:
  eval_split: trainval
arms:
  best: {recipe: best}
  linear: {arch: linear}
measures: [5v5]
by: [date]
