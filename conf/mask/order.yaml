# As `trace`, but it shows each team's first picks, where other masks show a random subset. It needs 200 training
# matches with a pick order.
_target_: dota_draft.draft.masks.order
