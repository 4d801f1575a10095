# @package _global_
# `best`, as `dota-draft update` runs it. Its refit advises only once the update has passed it; its judged run never does.
defaults:
  - best
