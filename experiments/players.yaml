# It needs a snapshot that was ingested with `--keep player`.
question: Does knowing who is playing add to the draft?
seeds: 2
folds: 3
settings:
  recipe: quick
arms:
  heroes: {inputs: []}
  ratings: {inputs: [rating]}
  ratings and games: {inputs: [rating, games]}
  and games on hero: {inputs: [rating, games, games_on_hero]}
contrasts:
  - [ratings, heroes]
  - [ratings and games, ratings]
  - [and games on hero, ratings and games]
measures: [5v5]
