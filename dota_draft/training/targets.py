"""What a network is trained towards: a function from the training matches to one probability a match."""

import numpy as np
import torch

from dota_draft.data.matches import Matches
from dota_draft.training.recipe import Recipe


def outcome(matches: Matches, recipe: Recipe, device: torch.device) -> np.ndarray:
    return matches.radiant_win
