"""Sending a study to someone else, who can read it and train it again."""
