"""What the diagnostics of advice count, and which of the slower ones run."""

from dataclasses import dataclass

from dota_draft.errors import UserError

TOP = 5  # the places that the top-five score counts
MAX_ALTERNATIVES = 16


@dataclass(frozen=True)
class Diagnostics:
    min_games: int = 300  # games in a context that make a candidate eligible
    min_candidates: int = 20  # eligible candidates that make a context count
    replay: bool = False  # also score the held-out matches' own decisions
    alternatives: int = 4  # heroes that the replay score compares with each actual pick
    answer_key: bool = False  # on simulated matches, also compare with the truth

    def __post_init__(self) -> None:
        if self.min_games < 1:
            raise UserError(f"diagnostics.min_games={self.min_games} must be at least 1.")
        if self.min_candidates < TOP:
            raise UserError(f"diagnostics.min_candidates={self.min_candidates} must be at least {TOP}.")
        if not 1 <= self.alternatives <= MAX_ALTERNATIVES:
            raise UserError(f"diagnostics.alternatives={self.alternatives} must be from 1 to {MAX_ALTERNATIVES}.")
