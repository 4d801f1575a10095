_target_: dota_draft.training.targets.teacher
co_picks: 0.6  # how much of the prior's hero similarity comes from who is picked with whom
residual: true  # add a neural residual, as far as a tenth of the training split supports it
seed: 0  # the teacher's own, so that every seed of a student shares one teacher
