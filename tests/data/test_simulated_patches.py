import numpy as np

from dota_draft.data.simulator import PAIRS_KEPT, STRENGTH_KEPT, Simulation, World, simulate
from dota_draft.draft.dates import patches_between


def test_a_patch_changes_the_truth_by_the_stated_amounts_and_dates_its_matches():
    settings = Simulation(matches=40_000, patches=2, newest_patch=0.5)
    before, after, matches = World(settings, 0), World(settings), simulate(settings)
    others = np.setdiff1d(np.flatnonzero(before.pick_rate), after.reworked)

    def kept(table, rows):
        old, new = (getattr(world, table)[rows].ravel() for world in (before, after))
        return np.corrcoef(old, new)[0, 1]

    assert abs(kept("strength", np.s_[:, others]) - STRENGTH_KEPT) < 0.1
    assert abs(kept("counter", np.ix_(others, others)) - PAIRS_KEPT) < 0.03
    assert abs(kept("counter", after.reworked)) < 0.3
    for part, name, truth, other in (
        (matches[:20_000], "7.40", before, after),
        (matches[20_000:], "7.41", after, before),
    ):
        assert patches_between(part.start_time[0], part.start_time[-1]) == [name]
        sign = np.where(part.radiant_win, -1, 1)
        losses = [np.logaddexp(0, sign * world.logits(part.heroes, part.bracket)).mean() for world in (truth, other)]
        assert losses[0] < losses[1] - 0.005
