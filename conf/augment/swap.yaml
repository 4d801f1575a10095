# Shows each board from a random side, with Radiant's advantage as a separate bias. Scoring averages both sides, and so
# costs twice as much.
_target_: dota_draft.training.augmentations.Swap
