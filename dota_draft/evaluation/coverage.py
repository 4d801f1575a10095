"""Which count states real drafts reach, and how much of each mask is spent elsewhere."""

from typing import TypedDict

from dota_draft.data.snapshot import Snapshot
from dota_draft.draft import masks
from dota_draft.draft.states import ASKED_STATES, PREFIX_STATES, SCORED_STATES, equally, visits
from dota_draft.evaluation.jackknife import rounded

STATE_SETS = {"prefix": PREFIX_STATES, "asked": ASKED_STATES, "scored": SCORED_STATES}


class MaskCoverage(TypedDict):
    source: str
    probabilities: list[list[float]]  # [Radiant heroes][Dire heroes]
    outside: dict[str, float]  # per cent outside each of STATE_SETS, and outside `traces` if there are any


class Coverage(TypedDict):
    traces: int
    visits: list[list[int]]  # traces that pass through each state
    states: int  # states that any trace passes through
    masks: dict[str, MaskCoverage]


def state_coverage(snapshot: Snapshot) -> Coverage:
    """Visits count the traces outside the test split. The `trace` mask uses the training split's, as in training."""
    sides, training = snapshot.split("trainval").trace_sides, snapshot.split("train")
    passed = visits(sides)
    inside = {name: equally(states) > 0 for name, states in STATE_SETS.items()}
    if len(sides):
        inside["traces"] = passed > 0
    covered: dict[str, MaskCoverage] = {}
    for scheme in (masks.complete, masks.uniform, masks.trace, masks.alternating, masks.scored):
        mask = scheme(training.trace_sides)
        covered[scheme.__name__] = {
            "source": mask.source,
            "probabilities": mask.probabilities.round(6).tolist(),
            "outside": {name: rounded(100 * mask.probabilities[~states].sum()) for name, states in inside.items()},
        }
    return {"traces": len(sides), "visits": passed.tolist(), "states": int((passed > 0).sum()), "masks": covered}
