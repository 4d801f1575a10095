"""How much the views of a match cut the variance of a comparison: python benchmarks/views.py SNAPSHOT [SNAPSHOT ...]

It trains three cheap arms on each stored snapshot. For each pair of arms, it takes the variance over matches of their
difference in log loss. It prints that variance on one unrotated view as a multiple of that on today's views.
"""

import sys
from itertools import combinations

import numpy as np

from dota_draft import api
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import STATES, State, equally
from dota_draft.evaluation.log_loss import ROTATIONS, FrozenBoards, Rotation, match_losses

ARMS = (["arch=linear"], ["arch=set", "epochs=4"], ["recipe=quick"])
MEASURES = {
    "1v1": equally([(1, 1)]),
    "2v0": equally([(2, 0)]),
    "scored": RANKED_ROUNDS.summaries["scored"],
    "uniform": equally(STATES),
}


def losses(scorer: Scorer, boards: FrozenBoards, rotations: dict[State, list[Rotation]]) -> np.ndarray:
    """(states, matches)"""
    views = (boards.views(scorer, state, rotations[state]) for state in STATES)
    return np.array([np.mean([match_losses(logits, boards.won) for logits in each], 0) for each in views])


def main(snapshots: list[str]) -> None:
    for name in snapshots:
        boards = FrozenBoards(open_snapshot(name).split("val"))
        scorers = [api.train(*arm, snapshot=name).model.score for arm in ARMS]
        unrotated = [losses(scorer, boards, {state: [(0, 0)] for state in STATES}) for scorer in scorers]
        rotated = [losses(scorer, boards, ROTATIONS) for scorer in scorers]
        for measure, weights in MEASURES.items():
            before, after = (
                np.array([np.var(weights.ravel() @ (one - other)) for one, other in combinations(arms, 2)])
                for arms in (unrotated, rotated)
            )
            print(f"{name} {measure}: {min(before / after):.1f} to {max(before / after):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
