_target_: dota_draft.draft.masks.order
