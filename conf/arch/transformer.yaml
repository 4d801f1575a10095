# A Transformer over hero, slot and side embeddings, read out from a rank token. Empty slots take no part.
_target_: dota_draft.models.transformer.SlotTransformer
width: 64  # The size of each token
layers: 2  # The number of layers
heads: 4  # Attention heads in each layer
norm: pre  # `pre`, `post`, or `input`, which normalises once and then uses post-norm layers
dropout: 0.0  # The dropout rate
# `by_side` starts with values that carry each hero's side. `even` makes all weights equally small, and training then
# starts on a plateau
init: by_side
signed: 0.0  # The share of a hero's embedding that is negated on Dire
