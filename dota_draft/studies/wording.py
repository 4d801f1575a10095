"""How sentences, tables and figures write measures, names and numbers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dota_draft.evaluation.measures import Measure
from dota_draft.words import listed

_STATE_MEANINGS = {
    "scored": "the kinds of partial draft that an advisor scores",
    "asked": "the kinds of draft at which a player asks",
    "prefix": "the kinds of draft that a game passes through",
    "ladder": "drafts filled one hero at a time",
    "uniform": "all 36 kinds of partial draft",
    "trace": "partial drafts as often as real ones reach them",
}


def quoted(name: str) -> str:
    """An arm's or a setting's name in a sentence. The page shows it in bold."""
    return f"“{name}”"


def names(arms: Sequence[str]) -> str:
    return listed([quoted(arm) for arm in arms], most=4)


def subject(arms: Sequence[str]) -> str:
    """The arms' names, followed by `is` or `are`."""
    return f"{names(arms)} {'is' if len(arms) == 1 else 'are'}"


def by_reason(cells: Iterable[tuple[str, int, str]]) -> Iterator[tuple[str, str, str]]:
    """From (arm, seed, reason) to (arm, `seeds 0 and 1`, reason), so that an arm's error is told once."""
    groups: dict[tuple[str, str], set[int]] = {}
    for arm, seed, reason in cells:
        groups.setdefault((arm, reason), set()).add(seed)
    for (arm, reason), seeds in groups.items():
        yield arm, f"{'seed' if len(seeds) == 1 else 'seeds'} {listed([str(seed) for seed in sorted(seeds)])}", reason


def with_unit(label: str, measure: Measure) -> str:
    return f"{label}, {measure.unit}" if measure.unit else label


def rough(value: float) -> str:
    """Round to two significant digits."""
    return np.format_float_positional(value, 2, unique=False, fractional=False, trim="-")


def duration(seconds: float) -> str:
    if seconds > 100 * 60:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 100 else f"{seconds:.0f} s"


def amount(value: float, measure: Measure) -> str:
    return f"{rough(value)} {measure.unit}".strip()


def rival(measure: Measure) -> str | None:
    """The rival that a `lead` in this measure is measured against, if any."""
    if measure.kind == "gain":
        return "the shrunk pair table" if "_over_shrunk" in measure.name else "the baseline tier list"
    return "the constant forecast" if measure.kind == "loss" else None


def meaning(measure: Measure) -> str:
    """A few words for a newcomer, to follow the label."""
    if measure.kind == "gain":
        return f"points of win rate that its advice has over {rival(measure)}; {measure.direction}"
    if measure.kind == "other":
        return measure.direction
    radiant, _, dire = measure.name.partition("v")
    drafts = _STATE_MEANINGS.get(measure.name, f"{radiant} Radiant and {dire} Dire heroes")
    return f"forecast error on {drafts}; {measure.direction}"


def breakdown_name(by: str) -> str:
    return {"rank": "rank bracket", "length": "game length"}.get(by, by)
