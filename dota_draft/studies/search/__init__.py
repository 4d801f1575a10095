"""Searches: running and pruning their trials, and what becomes of the winner."""
