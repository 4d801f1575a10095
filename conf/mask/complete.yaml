# Always 5v5.
_target_: dota_draft.draft.masks.complete
