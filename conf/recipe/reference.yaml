# @package _global_
# The defaults of every key, with no change.
