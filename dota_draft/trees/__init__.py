"""`arch=lightgbm`: boosted trees, as an architecture that fits itself."""
