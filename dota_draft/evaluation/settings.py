"""What the diagnostics of advice count, and which of the slower ones run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dota_draft.errors import UserError, require, unknown

TOP = 5  # the places that the top-five score counts


def read_setting(text: str) -> Any:
    """A typed number or truth value as what it is. Any other text stays text."""
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


@dataclass(frozen=True)
class Diagnostics:
    """`conf/config.yaml` explains each."""

    min_games: int = 300
    min_candidates: int = 20
    replay: bool = False
    alternatives: int = 4
    answer_key: bool = False

    def __post_init__(self) -> None:
        require("diagnostics.min_games", self.min_games, whole=True, at_least=1)
        require("diagnostics.min_candidates", self.min_candidates, whole=True, at_least=TOP)
        require("diagnostics.alternatives", self.alternatives, whole=True, at_least=1, at_most=16)
        for key in ("replay", "answer_key"):
            if getattr(self, key) not in (True, False):
                raise UserError(f"diagnostics.{key}={getattr(self, key)} must be true or false.")

    def changed(self, settings: Mapping[str, Any]) -> "Diagnostics":
        if strays := settings.keys() - vars(self).keys():
            raise unknown("diagnostics setting", min(strays), vars(self))
        return replace(self, **settings)
