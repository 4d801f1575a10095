# The log loss, counted more where the forecast is further off. Its forecasts come out too close to 50%.
_target_: dota_draft.training.losses.focal
gamma: 2.0  # The log loss is multiplied by twice the probability's error, to this power. 0 is the log loss
