question: What is each part of the Transformer's recipe worth?
seeds: 3
arms:
  recipe: {recipe: transformer}
  best: {recipe: best}
  no teacher: {recipe: transformer, target: outcome}
  uniform mask: {recipe: transformer, mask: uniform}
  adamw: {recipe: transformer, optimizer: adamw}
  no swap: {recipe: transformer, augment: none}
  unsigned: {recipe: transformer, arch.signed: 0.0}
  width 64: {recipe: transformer, arch.width: 64}
baseline: recipe
measures: [5v5, scored]
margin: 0.0003
