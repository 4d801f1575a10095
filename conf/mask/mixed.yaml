# Mostly 5v5, and otherwise as `uniform`.
_target_: dota_draft.draft.masks.mixed
complete: 0.7  # The share of boards that are set to 5v5
