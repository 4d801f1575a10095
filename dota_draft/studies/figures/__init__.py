"""An ablation's figures. Each takes the study and returns a matplotlib figure that can go into a post as it is."""

from dota_draft.studies.figures.comparisons import arms, effects
from dota_draft.studies.figures.matches import breakdown, learning_curve, scaling
from dota_draft.studies.figures.runs import calibration, curves, movers
from dota_draft.studies.figures.states import ladder, state_maps

__all__ = [
    "arms",
    "breakdown",
    "calibration",
    "curves",
    "effects",
    "ladder",
    "learning_curve",
    "movers",
    "scaling",
    "state_maps",
]
