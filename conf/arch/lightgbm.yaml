# Boosted trees, which fit themselves. These values were chosen on a hold-out inside a training split.
_target_: dota_draft.trees.boosting.BoostedTrees
trees: 3000  # at most
patience: 100  # stop after this many trees without a gain on a tenth of the training matches; null fits all the trees
leaves: 32  # up to 64
learning_rate: 0.3
l2: 1000.0  # on the leaves' values. It halves the step of a leaf with 4 times as many matches
min_leaf: 20  # the fewest matches in a leaf
feature_fraction: 1.0  # the share of the features that each tree may use
views: 8  # masked boards of each match,
enough_boards: 1000000  # or only as many as it takes to reach this number
