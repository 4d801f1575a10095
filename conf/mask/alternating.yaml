# The states 1v0, 1v1, 2v1 and so on to 5v5, equally often.
_target_: dota_draft.draft.masks.alternating
