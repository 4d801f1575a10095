# It repeats the study that this project builds on.
question: Do the reference study's findings hold on these matches?
seeds: 3
grid:
  arch: [transformer, set]
  mask: [complete, uniform]
where:
  arch=set: {arch.pool: mean}
arms:
  linear: {arch: linear}
  summed set complete: {arch: set, mask: complete}  # shows what pooling decides
  transformer 48 epochs: {arch: transformer, epochs: 48}
contrasts:
  - [transformer complete, transformer uniform]
  - [set complete, set uniform]
  - [set complete, summed set complete]
  - [transformer uniform, set uniform]
  - [transformer uniform, linear]
  - [transformer 48 epochs, transformer uniform]
measures: [ladder, 1v1, 5v5, enemy_gain, teammate_gain]
movers: Necrophos
