"""`seeds=auto`: after each round, which arms get more seeds, or why none does."""

from collections.abc import Collection, Mapping, Sequence

from dota_draft.studies.ablation.pairing import Compared
from dota_draft.studies.record import Stop
from dota_draft.studies.statistics import LOOKS, MOST_SEEDS, UNDECIDED, still_open


def next_round(
    family: Sequence[Compared],
    margins: Sequence[float],
    seeds: Mapping[str, int],
    most_seeds: int = MOST_SEEDS,
    failed: Collection[str] = (),
) -> dict[str, int] | Stop:
    """The new total of seeds for each arm of an undecided comparison. `seeds` is how many each has now.

    A verdict is valid at every look, so nothing is remembered between rounds. If more seeds undo a verdict, that
    comparison is simply open again.
    """
    effects = [each.effect for each in family]
    open_arms = [
        each.contrast.weights.keys()
        for each, is_open in zip(family, still_open(effects, margins), strict=True)
        if is_open and each.contrast.weights.keys().isdisjoint(failed)
    ]
    if not open_arms:
        return "match noise" if any(effect.verdict == UNDECIDED for effect in effects) else "decided"
    totals: dict[str, int] = {}
    for arms in open_arms:
        shared = min(seeds[arm] for arm in arms)
        look = next((look for look in LOOKS if shared < look <= most_seeds), 0)
        totals |= {arm: look for arm in arms if look > totals.get(arm, seeds[arm])}
    return totals or "most seeds"
