question: Does training in bfloat16 cost the Transformer any quality?
seeds: 3
grid:
  precision: [float32, bfloat16]
measures: [scored, 5v5]
