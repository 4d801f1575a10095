question: Which learning-rate schedule suits this arm?
trials: 30
objective: uniform  # the mean log loss over all 36 states
space:
  lr: {low: 0.0002, high: 0.03, log: true}
  warmup: {low: 0.0, high: 0.3}
  decay: [cosine, linear, none]
  weight_decay: {low: 0.0001, high: 1.0, log: true}
  batch_size: [512, 1024, 2048, 4096]
  epochs: {low: 3, high: 32, log: true}
