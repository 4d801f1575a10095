_target_: dota_draft.models.transformer.SlotTransformer
width: 64
layers: 2
heads: 4
norm: pre  # pre, post, or input (normalised once, then post-norm layers)
dropout: 0.0
