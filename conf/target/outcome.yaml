# Who won.
_target_: dota_draft.training.targets.outcome
