"""The player's one command: new matches in, and a model that builds on the advisor's out."""
