# @package _global_
# `best`, as `dota-draft update` runs it. Its model advises only once it has passed the update's checks.
defaults:
  - best
