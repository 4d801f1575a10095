# It needs a snapshot with pick orders.
question: Does training on real pick order help on the boards that drafts really pass through?
seeds: 3
settings:
  recipe: best
grid:
  mask: [trace, order]
measures: [real_prefixes, scored]
