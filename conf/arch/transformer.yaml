_target_: dota_draft.models.transformer.SlotTransformer
width: 64
layers: 2
heads: 4
norm: pre  # pre, post, or input (normalised once, then post-norm layers)
dropout: 0.0
signed: 0.75  # the share of a hero's embedding that is negated on Dire; at 0, training starts on a plateau
