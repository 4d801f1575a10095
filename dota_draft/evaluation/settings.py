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
        for key, lowest, highest in (
            ("min_games", 1, None),
            ("min_candidates", TOP, None),
            ("alternatives", 1, MAX_ALTERNATIVES),
        ):
            value = getattr(self, key)
            if not isinstance(value, int) or not lowest <= value <= (highest or value):
                allowed = f"from {lowest} to {highest}" if highest else f"at least {lowest}"
                raise UserError(f"diagnostics.{key}={value} must be {allowed}, and a whole number.")
