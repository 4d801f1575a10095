# Each arm changes one thing. Those that leave `target` alone share one teacher.
question: Which parts of the best recipe earn their place?
seeds: 3
settings:
  recipe: best
arms:
  best: {}
  no warm start: {warm_start: false}
  no teacher: {target: outcome}
  no co-picks: {target.co_picks: 0.0}
  no teacher residual: {target.residual: false}
  no student residual: {arch: pairwise}
baseline: best
measures: [scored, 5v4]
margin: 0.0002
