question: Does a mask that follows real drafts beat a uniform one on the states that drafts reach?
seeds: 3
grid:
  mask: [uniform, trace, alternating, scored]
measures: [scored, prefix, asked]
