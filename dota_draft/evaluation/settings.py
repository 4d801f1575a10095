"""What the diagnostics of advice count, and which of the slower ones run."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dota_draft.errors import UserError, unknown

TOP = 5  # the places that the top-five score counts
_RANGES = {"min_games": (1, math.inf), "min_candidates": (TOP, math.inf), "alternatives": (1, 16)}


def read_setting(text: str) -> Any:
    """A typed number or truth value as what it is. Any other text stays text."""
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


@dataclass(frozen=True)
class Diagnostics:
    min_games: int = 300  # games in a context that make a candidate eligible
    min_candidates: int = 20  # eligible candidates that make a context count
    replay: bool = False  # also score the held-out matches' own decisions
    alternatives: int = 4  # heroes that the replay score compares with each actual pick
    answer_key: bool = False  # on simulated matches, also compare with the truth

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if key not in _RANGES:
                if value not in (True, False):
                    raise UserError(f"diagnostics.{key}={value} must be true or false.")
                continue
            lowest, highest = _RANGES[key]
            if not isinstance(value, int) or not lowest <= value <= highest:
                allowed = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
                raise UserError(f"diagnostics.{key}={value} must be {allowed}, and a whole number.")

    def changed(self, settings: Mapping[str, Any]) -> "Diagnostics":
        if strays := settings.keys() - vars(self).keys():
            raise unknown("diagnostics setting", min(strays), vars(self))
        return replace(self, **settings)
