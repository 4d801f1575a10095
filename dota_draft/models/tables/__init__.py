"""What a saved model carries for the advisor besides its network: positions, game length and uncertainty."""
