# @package _global_
# `best`, as `dota-draft update` runs it. Its refit always takes over as the advisor, and its judged run never does.
defaults:
  - best
