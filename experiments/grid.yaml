question: How do the three architectures fare under each kind of mask?
seeds: 3
grid:
  arch: [linear, set, transformer]
  mask: [complete, uniform, trace]
measures: [scored, 5v5]
