_target_: dota_draft.training.targets.outcome
