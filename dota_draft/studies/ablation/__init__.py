"""Ablations: planning and running their cells, and comparing their arms."""
