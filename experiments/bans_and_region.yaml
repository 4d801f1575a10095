# It needs a snapshot that has bans, and was ingested with `--keep region`.
question: Do the bans or the region add to the draft?
seeds: 2
folds: 3
settings:
  recipe: quick
arms:
  heroes: {inputs: []}
  bans: {inputs: [bans]}
  region: {inputs: [region]}
baseline: heroes
measures: [5v5, scored]
