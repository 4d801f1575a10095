"""What every answer says about the model behind it."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dota_draft.draft.dates import patch_starts, patches_between
from dota_draft.draft.formats import MODE_NOT_RECORDED, RANKED_ROUNDS
from dota_draft.models import STARTER
from dota_draft.models.card import Card
from dota_draft.terminal import printable
from dota_draft.words import listed

if TYPE_CHECKING:
    from dota_draft.models.saved import SavedModel


@dataclass(frozen=True)
class Provenance:
    """What a model trained on."""

    run_id: str
    name: str
    snapshot: str
    mode: str
    dates: list[str]  # the first and last day of the training matches (UTC); empty if they are undated
    patches: list[str]
    matches: int
    simulated: bool
    credits: list[str]  # for public data behind it
    summary: str  # the facts above, in one line


def is_ranked(card: Card) -> bool:
    """Matches whose mode was not recorded are taken to be ranked, unless their traces show turns."""
    return card.draft_format == RANKED_ROUNDS


def provenance_of(card: Card) -> Provenance:
    dates = [f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" for moment in card.own.start_times or ()]
    patches = " to ".join(dict.fromkeys(card.patches[:1] + card.patches[-1:])) or "unknown"
    kind = "SIMULATED matches" if card.own.simulated else "matches"
    earlier = card.matches_known - card.matches
    parts = (
        f"Model {card.run_id[:8]} ({card.run_name})",
        f"{card.matches:,} {kind}" + (f", building on {earlier:,}" if earlier else ""),
        card.mode.replace(MODE_NOT_RECORDED, "game mode not recorded"),
        " to ".join(dict.fromkeys(dates)) or "undated",
        f"patch {patches}",
    )
    facts = card.snapshot, card.mode, dates, card.patches, card.matches, card.simulated, card.credits
    summary = "".join(filter(str.isprintable, " | ".join(parts)))  # the card may be a stranger's
    return Provenance(card.run_id, card.run_name, *facts, summary=summary)


def _staleness(card: Card) -> str:
    """Why the matches may not describe today's game, or nothing."""
    now = int(time.time())
    current = patches_between(now, now)[-1]
    if card.simulated:
        return ""
    if not card.own.start_times:
        return f"The matches may predate patch {current}."
    if card.own.last_start < patch_starts()[current]:
        return f"The matches predate patch {current}. Run: dota-draft update"
    return "For newer matches than the starter's, run: dota-draft update" if card.run_id == STARTER else ""


def basis(card: Card) -> str:
    """The first line of an answer: which matches the advice rests on, and how old they are."""
    model = "The starter model" if card.run_id == STARTER else f"Model {printable(card.run_id[:8])}"
    if card.own.simulated:
        return f"{model}: {card.matches:,} simulated matches."
    days = max(0, int(time.time()) - card.own.last_start) // 86_400
    age = {0: "under a day old", 1: "a day old"}.get(days, f"{days:,} days old") if card.own.start_times else "undated"
    earlier = 0 if card.run_id == STARTER else card.matches_known - card.matches  # the starter's are ten years old
    history = f", plus {earlier:,} older" if earlier else ""
    return f"{model}: {card.matches:,} matches, {age}{history}. {_staleness(card)}".strip()


def model_warnings(card: Card) -> list[str]:
    warnings = [stale] if (stale := _staleness(card)) else []
    if card.simulated:
        warnings.append("This model was trained on SIMULATED matches. Do not use it for a real draft.")
    if worse := card.worse_than_constant:
        warnings.append(f"This model is clearly worse than a constant forecast at {listed(worse)}.")
    if card.draft_format.turns:
        warnings.append("This model was trained on captains' drafts. Its advice is not for Ranked All Pick.")
    elif not is_ranked(card):
        warnings.append(f"The matches are not all Ranked All Pick: {card.mode}.")
    return warnings


@dataclass(frozen=True)
class ModelNotice:
    """What `pin`, `export`, `serve` and `predict` say about a model. `print` gives the same text."""

    model: Provenance
    warnings: list[str]

    @classmethod
    def of(cls, card: Card) -> "ModelNotice":
        return cls(provenance_of(card), model_warnings(card))

    def __str__(self) -> str:
        return "\n".join([self.model.summary, *(f"Warning: {warning}" for warning in self.warnings)])


@dataclass(frozen=True)
class TrackRecord:
    """Whether held-out matches have shown the model's advice to beat ranking heroes by win rate."""

    verdict: str  # under 55 characters, since it shares a line with the caveat
    grounds: str  # the figures behind it, for `--details` and the About panel

    def __str__(self) -> str:
        return f"{self.verdict} {self.grounds}"


def evidence(model: "SavedModel") -> TrackRecord:
    """The model's record against a tier list. A point of win chance is worded as one win in 100 games."""
    if model.worth is not None:
        (lead, low, high), (last, last_low, last_high) = model.worth.tolist()
        grounds = (
            f"On held-out matches, taking its choice among ten heroes instead of a tier list's was worth {lead:+.2f} "
            f"wins in 100 games (95% interval {low:+.2f} to {high:+.2f}), and {last:+.2f} as the last pick "
            f"({last_low:+.2f} to {last_high:+.2f})."
        )
    elif model.tier_list_lead is not None:
        lead, low, high = model.tier_list_lead.tolist()
        grounds = (
            f"Its lead is {lead:+.2f} points on held-out drafts, 95% interval {low:+.2f} to {high:+.2f}. "
            "That is for typical picks. Train it again to test its top pick."
        )
    else:
        grounds = "That test takes 1,000 validation matches, so usually 10,000 new ones in all."
        return TrackRecord("The advice is untested against a tier list.", grounds)
    if low > 0:
        return TrackRecord("The advice has been shown to beat a tier list.", grounds)
    if high < 0:
        return TrackRecord("The advice did worse than a tier list.", grounds)
    return TrackRecord("The advice has not been shown to beat a tier list.", grounds)
