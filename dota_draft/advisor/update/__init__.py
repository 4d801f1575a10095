"""`dota-draft update`: take in new matches, and train a model that builds on the advisor."""
