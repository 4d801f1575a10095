"""What every answer says about the model behind it."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from dota_draft.data.snapshot import MODE_NOT_RECORDED, RANKED_ALL_PICK
from dota_draft.draft.patches import patch_starts, patches_between
from dota_draft.models.card import Card


@dataclass(frozen=True)
class Provenance:
    run_id: str
    name: str
    snapshot: str
    mode: str
    dates: list[str]  # the first and last day of the training matches (UTC); empty if they are undated
    patches: list[str]
    matches: int
    simulated: bool
    summary: str  # all of that in a line


def is_ranked(card: Card) -> bool:
    """Matches whose mode was not recorded are taken to be ranked."""
    return set(card.mode.split(", ")) <= {RANKED_ALL_PICK, MODE_NOT_RECORDED}


def describe(card: Card) -> Provenance:
    dates = [f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" for moment in card.own.start_times or ()]
    patches = " to ".join(dict.fromkeys(card.patches[:1] + card.patches[-1:])) or "unknown"
    parts = (
        f"Model {card.run_id[:8]} ({card.run_name})",
        f"{card.matches:,} {'SIMULATED ' * card.own.simulated}matches",
        card.mode.replace(MODE_NOT_RECORDED, "game mode not recorded"),
        " to ".join(dict.fromkeys(dates)) or "undated",
        f"patch {patches}",
    )
    facts = card.snapshot, card.mode, dates, card.patches, card.matches, card.simulated
    summary = "".join(filter(str.isprintable, " | ".join(parts)))  # the card may be a stranger's
    return Provenance(card.run_id, card.run_name, *facts, summary=summary)


def model_warnings(card: Card) -> list[str]:
    warnings, now = [], int(time.time())
    current = patches_between(now, now)[-1]
    if card.simulated:
        warnings.append("This model was trained on SIMULATED matches. Do not use it for a real draft.")
    elif not card.own.start_times:
        warnings.append(f"The matches are undated, so they may predate the current patch, {current}.")
    elif card.own.start_times[1] < patch_starts()[current]:
        warnings.append(f"The matches predate the current patch, {current}. Collect newer ones and train again.")
    if worse := card.worse_than_constant:
        states = ", ".join(worse[:6]) + f" and {len(worse) - 6} more states" * (len(worse) > 6)
        warnings.append(f"This model is clearly worse than a constant forecast at {states}.")
    if not is_ranked(card):
        warnings.append(f"The matches are not all Ranked All Pick: {card.mode}.")
    return warnings
