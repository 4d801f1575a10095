_target_: dota_draft.draft.masks.mixed
complete: 0.7  # the share of boards that are 5v5; the rest are uniform
