"""The guard against judging a model on matches that it has seen."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import open_snapshot, snapshots_folder, write_snapshot
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import ancestor_of, check_ancestor

NOON = 1_785_326_400
WORLD = replace(
    simulate(Simulation(120_000)),
    match_id=8_900_000_000 + np.arange(120_000),
    start_time=NOON + np.arange(120_000),
    duration=np.full(120_000, 2000, np.int32),
)
SEEN, LATER = WORLD[:1000], WORLD[1000:2000]
COPIES = {
    "local-time": replace(SEEN, start_time=SEEN.start_time + 3 * 3600)[:700],
    "date-only": replace(SEEN, start_time=0 * SEEN.start_time + NOON - 12 * 3600, match_id=0 * SEEN.match_id)[:700],
    "renumbered": replace(SEEN, match_id=1 + np.arange(1000))[:700],
    "renumbered-undated": replace(SEEN, match_id=5000 + np.arange(1000), start_time=0 * SEEN.start_time)[:700],
    "mirrored": replace(
        SEEN, heroes=np.roll(SEEN.heroes, 5, 1), radiant_win=~SEEN.radiant_win, match_id=0 * SEEN.match_id
    )[:700],
}


def stored(name, matches):
    write_snapshot(name, matches, "", {})
    return open_snapshot(name)


@pytest.mark.parametrize("source_is_here", [True, False])
def test_the_same_matches_are_refused_however_they_are_labelled(source_is_here):
    ancestor = ancestor_of(stored("source", SEEN), Selection())
    if not source_is_here:
        shutil.rmtree(snapshots_folder() / "source")
    for name, copy in COPIES.items():
        with pytest.raises(UserError, match="line-ups are among" if source_is_here else "not here to compare"):
            check_ancestor(ancestor, "It", stored(name, copy), "val")
    check_ancestor(ancestor, "It", stored("later", LATER), "val")


def test_line_ups_outrank_ids_and_dates_that_overlap():
    ancestor = ancestor_of(stored("source", SEEN), Selection())
    check_ancestor(ancestor, "It", stored("beside", replace(SEEN, heroes=LATER.heroes)[:700]), "val")


def test_the_same_teams_with_other_real_ids_on_another_day_are_other_matches():
    ancestor = ancestor_of(stored("source", SEEN), Selection())
    next_day = replace(SEEN, match_id=SEEN.match_id + 1_500_000, start_time=SEEN.start_time + 86_400)
    check_ancestor(ancestor, "It", stored("next-day", next_day), "val")


@pytest.mark.parametrize(("repeats", "duration", "passes"), [(2, 2000, True), (3, 2000, False), (60, 2500, True)])
def test_chance_repeats_and_rematches_are_allowed_for(repeats, duration, passes):
    ancestor, later = ancestor_of(stored("source", SEEN), Selection()), WORLD[1000:].take(np.arange(110_000))
    later.start_time[:] = NOON + 1000 + np.arange(110_000) // 100  # within a time zone's reach
    later.heroes[90_000 : 90_000 + repeats] = SEEN.heroes[:repeats]
    later.duration[90_000 : 90_000 + repeats] = duration
    if passes:
        check_ancestor(ancestor, "It", stored("later", later), "val")
    else:
        with pytest.raises(UserError, match="3 of their line-ups"):
            check_ancestor(ancestor, "It", stored("later", later), "val")


def test_a_folds_model_is_refused_on_the_validation_split():
    snapshot = stored("source", SEEN)
    ancestor = ancestor_of(snapshot, Selection(folds=3, fold=0))
    check_ancestor(ancestor, "It", snapshot, "trainval", (0, 300))
    check_ancestor(ancestor, "It", snapshot, "test")
    with pytest.raises(UserError, match="those very rows"):
        check_ancestor(ancestor, "It", snapshot, "val")
