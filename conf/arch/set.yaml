# A set encoder: it encodes each hero, pools each team, and decodes both teams with the rank.
_target_: dota_draft.models.set_encoder.SetEncoder
width: 64  # The size of the embeddings and hidden layers
dropout: 0.0  # The dropout rate
pool: sum  # `sum`, `mean`, `max` or `attention`. All but `sum` also give the decoder each team's size
