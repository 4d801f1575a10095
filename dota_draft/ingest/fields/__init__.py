"""Which column holds which field of a match, and what its cells mean."""
