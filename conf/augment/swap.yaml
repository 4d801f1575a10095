_target_: dota_draft.training.augmentations.Swap
