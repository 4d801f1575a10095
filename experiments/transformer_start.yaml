question: Do the Transformer's first weights matter?
seeds: 5
grid:
  arch.init: [by_side, even]
measures: [5v5, scored]
