_target_: dota_draft.training.losses.focal
gamma: 2.0  # 0 is the log loss
