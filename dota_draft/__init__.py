"""Tracked ablations of Dota 2 draft models, and the pick advisor they produce."""
