# Boosted trees, which take no gradient steps and ignore the schedule. Training needs `pip install ".[lightgbm]"`. The
# defaults were chosen on a hold-out inside a training split.
_target_: dota_draft.trees.boosting.BoostedTrees
trees: 3000  # The most trees
# Stop after this many trees without a gain on a random tenth of the training matches, and then fit that many to all of
# them. null fits `trees` trees once, in half the time
patience: 100
leaves: 32  # Leaves of each tree, up to 64
learning_rate: 0.3  # Scales each tree's step
l2: 1000.0  # The penalty on the leaves' values. It halves the step of a leaf with 4 times this many matches
min_leaf: 20  # The fewest matches in a leaf
feature_fraction: 1.0  # The share of the features that each tree may use
views: 8  # How many masked boards each match gives
enough_boards: 1000000  # Use only as many of the `views` as it takes to reach this many boards
