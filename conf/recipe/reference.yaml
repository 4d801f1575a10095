# @package _global_
# The values in config.yaml, with no change.
