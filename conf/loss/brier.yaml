# Twice the squared error of the probability.
_target_: dota_draft.training.losses.brier
