# It needs ten days of dated matches.
question: How fast does a model go stale?
seeds: 2
settings:
  recipe: quick
arms:  # three days of matches each, ending this long before the held-out ones begin
  fresh: {train_since: 3d}
  3 days old: {train_since: 6d, train_until: 3d}
  7 days old: {train_since: 10d, train_until: 7d}
baseline: fresh
measures: [5v5, scored]
