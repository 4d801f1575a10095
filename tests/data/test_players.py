import math
from dataclasses import replace

import numpy as np
import pytest
from sample_columns import with_sample_columns

from dota_draft.data.players import FIRST_STEP, GAMES_TO_HALVE_STEP, player_columns
from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.evaluation.overlap import ancestor_of, trained_on

SIDE_SIGNS = np.repeat([1, -1], 5)
MATCHES = with_sample_columns(simulate(Simulation(6000)), players=300)
UNDATED = replace(MATCHES, start_time=MATCHES.start_time * 0)
FOLDS = [Selection(folds=3, fold=fold) for fold in range(3)]


def stored(name, matches):
    write_snapshot(name, matches, "Ranked All Pick", {})
    return open_snapshot(name)


def training_matches(snapshot, selection):
    return trained_on(ancestor_of(snapshot, selection), snapshot)


def plain_loop(matches, has_ended):
    """Each player's rating, games and games on that hero, from the matches that `has_ended(earlier, row)` allows."""
    played, found = {}, np.full((len(matches), 10, 3), np.nan)
    for row, players in enumerate(matches.column("player").values):
        for slot in np.flatnonzero(players):
            past = [each for each in played.get(players[slot], []) if has_ended(each[0], row)]
            on_hero = [hero for _, hero, _ in past if hero == matches.heroes[row, slot]]
            found[row, slot] = sum(change for _, _, change in past), len(past), len(on_hero)
        surprise = matches.radiant_win[row] - 1 / (1 + math.exp(-np.nansum(found[row, :, 0] * SIDE_SIGNS)))
        for slot in np.flatnonzero(players):
            change = FIRST_STEP / (1 + found[row, slot, 1] / GAMES_TO_HALVE_STEP) * SIDE_SIGNS[slot] * surprise
            played.setdefault(players[slot], []).append((row, matches.heroes[row, slot], change))
    return found


@pytest.mark.parametrize(
    ("minutes", "has_ended"),
    [
        pytest.param(None, lambda earlier, row: True, id="no dates"),
        pytest.param(np.arange(300) * 10, lambda earlier, row: row - earlier >= 3, id="games that overlap"),
        pytest.param(np.arange(300) // 50 * 1440, lambda earlier, row: earlier // 50 < row // 50, id="days alone"),
    ],
)
def test_only_matches_that_had_ended_count(minutes, has_ended):
    matches = replace(with_sample_columns(UNDATED[:300], players=60), duration=np.full(300, 1800))
    if minutes is not None:
        matches = replace(matches, start_time=1_700_000_000 + 60 * minutes)
    found = np.stack([column.values for column in player_columns(matches).values()], axis=-1)
    np.testing.assert_allclose(found, plain_loop(matches, has_ended), atol=1e-6)
    assert np.nanmax(found[..., 2]) > 0


@pytest.mark.parametrize("selection", [Selection(), *FOLDS, replace(FOLDS[0], train_where="array_sum(rating) > 0")])
def test_no_training_match_depends_on_a_held_out_result(selection):
    snapshot = stored("a", UNDATED[:600])
    flipped = snapshot.matches.radiant_win.copy()
    flipped[slice(*selection.held_out_rows(snapshot))] ^= True
    flipped[slice(*snapshot.manifest.rows("test"))] ^= True
    other = stored("b", replace(snapshot.matches, radiant_win=flipped))
    assert other.matches.column("rating").digest != snapshot.matches.column("rating").digest
    for name, column in training_matches(snapshot, selection).columns.items():
        assert column.digest == training_matches(other, selection).column(name).digest


def gain_over_constant(snapshot, selections):
    """Of a logistic regression on each team's sums, in log loss on the held-out matches."""

    def features(matches):
        sums = [
            np.nan_to_num(matches.column(name).values) @ SIDE_SIGNS for name in ("rating", "games", "games_on_hero")
        ]
        return np.column_stack([np.ones(len(matches)), *sums])

    gains = []
    for selection in selections:
        training, held_out = training_matches(snapshot, selection), snapshot.select([selection.held_out_rows(snapshot)])
        inputs, weights = features(training), np.zeros(4)
        for _ in range(6):  # Newton's method
            chance = 1 / (1 + np.exp(-inputs @ weights))
            curvature = inputs.T * chance * (1 - chance) @ inputs
            weights += np.linalg.solve(curvature, inputs.T @ (training.radiant_win - chance))
        rate, sign = training.radiant_win.mean(), np.where(held_out.radiant_win, -1, 1)
        constant = np.logaddexp(0, sign * math.log(rate / (1 - rate)))
        gains.append(constant - np.logaddexp(0, sign * (features(held_out) @ weights)))
    gains = np.concatenate(gains)
    return gains.mean(), 2 * gains.std() / math.sqrt(len(gains))


@pytest.mark.parametrize("selections", [[Selection()], FOLDS])
def test_ratings_find_skill_and_nothing_in_shuffled_winners(selections):
    random = np.random.default_rng(0)
    skill = np.append(0, random.normal(0, 0.4, 300))
    won = random.logistic(size=len(UNDATED)) < skill[UNDATED.column("player").values] @ SIDE_SIGNS
    gain, margin = gain_over_constant(stored("real", replace(UNDATED, radiant_win=won)), selections)
    assert gain - margin > 0.01
    shuffled = stored("shuffled", replace(UNDATED, radiant_win=random.permutation(won)))
    gain, margin = gain_over_constant(shuffled, selections)
    assert gain < margin < 0.005
