_target_: dota_draft.models.set_encoder.SetEncoder
width: 64
dropout: 0.0
pool: sum
