"""Matches, snapshots, pair tables and the simulator."""
