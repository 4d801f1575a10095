"""Training many runs: in this process, in several on this machine, or on a Ray cluster."""
