# The reference recipe. Override any key on the command line: epochs=48 arch.width=128
# docs/reference/config.md is generated from the comments in conf/. A key's comment is beside it or just above it.
defaults:
  - _self_
  - arch: transformer  # The architecture
  - mask: uniform  # Which partial drafts the model trains on. A mask is drawn afresh each time a match is shown
  - target: outcome  # What labels the training matches
  - loss: log_loss  # The training loss. Every log loss that a run reports is still the plain, unweighted one
  - optimizer: adamw  # The optimiser. It is also given `lr` and `weight_decay`
  - augment: none  # An augmentation, which wraps the network and is saved with it
  - callbacks: none  # Lightning callbacks, from your own `conf/callbacks/NAME.yaml`
  - recipe: reference  # A stored set of overrides. Yours on the command line come after it
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

## Data
# The snapshot to train on. null takes the newest, preferring real matches. It takes `simulated` if there is none, or
# if a `simulation.*` key is changed
snapshot: null
inputs: []  # Columns that the model sees besides the heroes and the rank, as in `"inputs=[region,bans,rating]"`
# A column in proportion to which each training match counts. A match that lacks it counts as the mean. Held-out
# matches are never weighted, and `target=teacher` refuses weights
weight: null

## Optimisation
seed: 0  # Seeds the first weights, the order of the matches and the masks
epochs: 24  # Passes over the training matches
# If set, train only as many of the epochs as it takes to reach this many steps. Giving `epochs=N` clears it
enough_steps: null
batch_size: 2048  # Matches in each step
lr: 0.002  # The peak learning rate
weight_decay: 0.01  # The optimiser's weight decay
warmup: 0.1  # The share of all steps over which the learning rate rises to its peak
decay: cosine  # How the learning rate then falls: `cosine`, `linear` or `none`
clip: 1.0  # The largest gradient norm
# Above 0, such as 0.99: keep an exponential moving average of the weights, with this decay at each step. The curves
# and the saved model then use the average
ema: 0.0
# Of the training steps: `bfloat16`, `float32`, or `auto` for bfloat16 where the hardware has it natively. Reported
# losses and predictions are always computed in float32
precision: auto
device: auto  # `cpu`, `cuda` or `cuda:N`. `auto` takes the first CUDA card that works, or else the CPU

## Building on other models
# A run of the same architecture whose weights to start from. The hero table grows if it must. A teacher also takes
# that model as a `history`
init_from: null
history: null  # Earlier models for the teacher to build on: a run, a model file, `starter`, or a list of them
# Start a `pairwise` or `hybrid` student from its teacher's weights. It lapses if you give a recipe another kind of
# architecture or target
warm_start: false
min_lineups: 0  # With a teacher and fewer training matches than this, it labels made-up line-ups to reach this number

## Simulated matches
simulation:
  matches: 200000  # How many matches `snapshot=simulated` has
  seed: 0  # Seeds the simulated world and its matches
  synergy: 1.0  # The size of the effects between teammates, as a multiple of the usual size. 0 turns them off
  counters: 1.0  # The same for the effects between enemies
  composition: 1.0  # The same for the bonus of a team with exactly two carries, which no pairwise model can express
  specialists: 0.0  # Such as 1: rare heroes get better players, whose skill does not come with the pick
  trace_every: 20  # One match in this many has a pick order
  timing: 0.0  # Such as 1: some heroes, strong ones above all, are picked early and others late. Only pick orders change
  last_pick: 0.0  # The share of teams that pick last the hero who best counters the enemy. Only pick orders change
  # Above 1, the matches are dated. Each new patch reworks four heroes and changes every effect a little, keeping a
  # correlation of 0.8 in strengths and 0.95 in pairs
  patches: 1
  newest_patch: 0.25  # The newest patch's share of the matches

## Which matches train
# After the ordinary run, train a second one on every match, for a player's use. It has no held-out matches, so it
# quotes the first run's validation losses
refit: false
train_fraction: 1.0  # Train on the newest share of the training split. With no ids or dates, a random share
# The start of a training window: a date, a date and time in UTC (`2026-07-29T19:00`), or an age before the newest
# training match (`48h`, `7d`). It needs dated matches
train_since: null
train_until: null  # The end of that window, written likewise. A date includes its day
train_where: null  # Of the remaining matches, those that meet a condition in polars SQL: `"train_where='duration > 1800'"`
folds: null  # Cut the matches outside the test split into this many consecutive folds
fold: null  # The fold to hold out, from 0. `ablate STUDY folds=5` runs all five

## Which matches judge
# Judge on another snapshot, in place of this one's validation split. Changing a key of this section retrains nothing
eval_snapshot: null
eval_split: val  # The part of `eval_snapshot` that judges: `val`, or `trainval` for all but its test split
diagnostics:
  min_games: 300  # The top-five score ranks a hero only if it has this many games with the given enemy or teammate
  min_candidates: 20  # The top-five score counts an enemy or teammate only if it leaves this many heroes to rank
  replay: false  # Also take the replay score. It scores up to 50 boards for each held-out match
  alternatives: 4  # How many other heroes the replay score compares with each actual pick
  answer_key: false  # On `snapshot=simulated`, also take the best achievable log loss and the true regret

hydra:  # MLflow holds each run's record, so Hydra makes no folder for a run
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  sweep:  # in mlruns/multirun: the last grid's config, and submitit's job files and logs
    subdir: .
