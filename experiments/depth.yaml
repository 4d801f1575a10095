question: Do deeper Transformers help, and under which norm?
seeds: 3
settings:  # the Transformer's recipe, made small. Its teacher leaves little noise to hide a difference
  recipe: transformer
  arch.width: 64
  augment: none
  epochs: 2
  batch_size: 1024
grid:
  arch.layers: [1, 2, 3]
  arch.norm: [pre, post, input]
measures: [5v5, scored]
