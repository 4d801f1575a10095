# The reference recipe. Override any key on the command line: epochs=48 arch.width=128
defaults:
  - _self_
  - arch: transformer
  - mask: uniform
  - target: outcome
  - loss: log_loss
  - optimizer: adamw
  - augment: none
  - callbacks: none
  - recipe: reference
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

snapshot: null  # null: the real snapshot made last, or `simulated` if there is none
inputs: []  # columns that the model sees besides the heroes and the rank, as in [region,bans,rating]
weight: null  # a column that says how much each training match counts
seed: 0
epochs: 24
enough_steps: null  # if set, train only as many of the epochs as it takes to reach this many steps; epochs=N clears it
batch_size: 2048
lr: 0.002
weight_decay: 0.01
warmup: 0.1  # share of all steps
decay: cosine  # cosine, linear or none
clip: 1.0  # largest gradient norm
ema: 0.0  # such as 0.99: keep an average of the weights, with this decay a step, in place of the last ones
precision: auto  # of training steps: bfloat16, float32, or auto for bfloat16 where it is native
device: auto  # cpu, cuda or cuda:N; auto takes CUDA when present
init_from: null  # a run whose weights to start from
history: null  # earlier models for the teacher to build on: RUN, a model file, starter, or a list as in [RUN,RUN]
warm_start: false  # true: a pairwise or hybrid student starts from its teacher's weights
min_lineups: 0  # with a teacher and fewer matches than this, it labels made-up line-ups to make up the number

simulation:  # for snapshot=simulated; the effects are multiples of their usual size
  matches: 200000
  seed: 0
  synergy: 1.0
  counters: 1.0
  composition: 1.0
  specialists: 0.0
  trace_every: 20  # one match in this many has a pick order
  timing: 0.0  # such as 1: some heroes, strong ones above all, are picked early and others late
  last_pick: 0.0  # the share of teams that pick last the hero who best counters the enemy
  patches: 1  # each after the first changes every effect a little, and reworks four heroes
  newest_patch: 0.25  # its share of the matches

# Which matches train
refit: false  # true: after the judged run, train again on every match, for use by a player
train_fraction: 1.0  # the newest share of them
train_since: null  # a date, a date and time (2026-07-29T19:00, UTC), or an age (48h, 7d) before the newest of them
train_until: null  # likewise; a date includes its day
train_where: null  # a condition in polars SQL over the columns, as in "train_where='duration > 1800'"
folds: null  # cut the matches outside the test split into this many parts,
fold: null  # and hold this one out, from 0. `ablate STUDY folds=5` runs every one

# Which matches judge. Nothing from here on is part of a model's key
eval_snapshot: null  # another snapshot, to judge on in place of this one's validation split
eval_split: val  # of that snapshot: val, or trainval for all but its test split
diagnostics:  # see docs/metrics.md
  min_games: 300
  min_candidates: 20
  replay: false
  alternatives: 4
  answer_key: false

hydra:  # MLflow holds each run's record, so Hydra makes no folder for a run
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  sweep:  # in mlruns/multirun: the last grid's config, and submitit's job files and logs
    subdir: .
