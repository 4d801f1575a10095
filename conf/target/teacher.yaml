# The probability that a teacher, a Bayesian model of complete drafts, gives to the whole match.
_target_: dota_draft.training.targets.teacher
co_picks: 0.6  # How much of the similarity between heroes, in its prior, comes from who is picked with whom
residual: true  # From 100,000 training matches, add a neural residual, as far as the newest tenth of them supports it
seed: 0  # The teacher's own seed, so that every seed of a student shares one teacher
