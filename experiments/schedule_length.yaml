question: Do 48 epochs give a better model than 24, and better advice?
seeds: 3
grid:
  epochs: [24, 48]  # separate runs: the learning rate decays over each one's whole length
measures: [scored, 5v5, enemy_gain, teammate_gain]
