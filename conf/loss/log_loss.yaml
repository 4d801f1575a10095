# Binary cross-entropy.
_target_: dota_draft.training.losses.log_loss
