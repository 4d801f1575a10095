_target_: dota_draft.models.transformer.SlotTransformer
width: 64
layers: 2
heads: 4
norm: pre  # pre, post, or input (normalised once, then post-norm layers)
dropout: 0.0
init: by_side  # or even: all weights equally small, from which training starts on a plateau
signed: 0.0  # the share of a hero's embedding that is negated on Dire
