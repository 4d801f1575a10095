question: Which parts of the best recipe earn their place?
seeds: 3
settings:
  recipe: best
arms:
  best: {}
  no teacher: {target: outcome}
  no co-picks: {target.co_picks: 0.0}
  no student residual: {arch: pairwise}
baseline: best
measures: [scored, 5v4]
margin: 0.0002
