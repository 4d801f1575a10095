# @package _global_
# `best`, as `dota-draft update` runs it. Its refit advises once the update has checked it; its judged run never does.
defaults:
  - best
