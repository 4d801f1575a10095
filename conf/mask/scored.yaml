# The states that an advisor scores. In Ranked All Pick: 1v0, 2v0, 3v2, 4v2, 5v4 and their mirrors.
_target_: dota_draft.draft.masks.scored
