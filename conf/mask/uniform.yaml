# All 36 states, from 0v0 to 5v5, equally often.
_target_: dota_draft.draft.masks.uniform
