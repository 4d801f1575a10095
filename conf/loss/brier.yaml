_target_: dota_draft.training.losses.brier
