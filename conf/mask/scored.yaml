_target_: dota_draft.draft.masks.scored
