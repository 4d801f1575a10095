# Each state as often as the training matches' pick orders pass through it. With fewer than 200 of those, it uses the
# orders that the draft's format allows.
_target_: dota_draft.draft.masks.trace
