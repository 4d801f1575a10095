"""The short cuts that a teacher takes on many matches, against the full fit. Here a few thousand count as many."""

import numpy as np
import pytest
import torch
from cells import cell_of
from small_roster import small_matches

from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.runs.target import labels_for
from dota_draft.store.client import open_store
from dota_draft.store.paths import teacher_file
from dota_draft.teacher import shrinkage
from dota_draft.teacher.fitting import fit_posterior
from dota_draft.teacher.history import History
from dota_draft.teacher.posterior import CURVATURE
from dota_draft.teacher.term_sums import CPU, MatchSums
from dota_draft.training import targets
from dota_draft.training.targets import Lesson, Twin, teacher

SIZE = 201
MATCHES = small_matches(70_000)


@pytest.fixture(scope="module")
def earlier():
    return teacher(Lesson(MATCHES[:4000], SIZE, CPU)).teacher


@pytest.fixture
def matches_read(monkeypatch):
    """The number of matches in each pass."""
    passes, chunks = [], MatchSums._chunks
    monkeypatch.setattr(MatchSums, "_chunks", lambda sums: passes.append(len(sums.columns[0])) or chunks(sums))
    return passes


@pytest.mark.parametrize("with_history", [False, True])
def test_a_fit_that_starts_near_and_stops_early_is_the_full_fit_in_fewer_passes(
    with_history, matches_read, monkeypatch
):
    matches = MATCHES[10_000:]
    histories = [History("old", fit_posterior(MATCHES[:10_000], [], SIZE, 0.6), None)] * with_history

    def fit(matches, start=None):
        matches_read.clear()
        return fit_posterior(matches, histories, SIZE, 0.6, start=start), sum(matches_read)

    (full, full_cost), (most, _) = fit(matches), fit(matches[:54_000])
    monkeypatch.setattr(shrinkage, "MANY_MATCHES", 5000)
    (from_sample, sample_cost), (from_most, most_cost) = fit(matches), fit(matches, most.terms)
    assert most_cost < 0.5 * full_cost and most_cost < sample_cost < 0.8 * full_cost

    def loss_beyond_the_full_fit(posterior):
        logits = MatchSums(MATCHES[:10_000], SIZE).logits
        return CURVATURE * (logits(posterior.terms) - logits(full.terms)).square().mean() / 2

    assert loss_beyond_the_full_fit(most) > 2e-4, "so returning the start would fail"
    for short in (from_sample, from_most):
        assert loss_beyond_the_full_fit(short) < 5e-5
        torch.testing.assert_close(short.games, full.games)
        for name, table in vars(full.uncertainty).items():
            ratios = getattr(short.uncertainty, name)[table > 0] / table[table > 0]
            assert ratios.mean() == pytest.approx(1, abs=0.02) and ratios.min() > 0.9, name


def test_a_fit_to_few_matches_ignores_any_start(earlier):
    start = earlier.posterior.terms
    alone, started = (fit_posterior(MATCHES[:2000], [], SIZE, 0.6, start=each).terms for each in (None, start))
    assert all(map(torch.equal, alone, started))


@pytest.mark.parametrize(
    ("seen", "carries_on"),
    [
        pytest.param(slice(1000, 10_000), True, id="all but the tenth that judges"),
        pytest.param(slice(1000, 10_001), False, id="one match of that tenth"),
        pytest.param(slice(1000, 6000), False, id="only half"),
        pytest.param(slice(0, 8000), False, id="matches that the refit leaves out"),
    ],
)
def test_whether_a_refit_carries_on_the_residual_of_a_twin_that_saw(seen, carries_on, earlier, monkeypatch):
    monkeypatch.setattr(shrinkage, "MANY_MATCHES", 5000)
    monkeypatch.setattr(targets, "_MIN_RESIDUAL_MATCHES", 5000)
    starts = []
    monkeypatch.setattr(targets, "_train_residual", lambda model, older, start, *_: starts.append(start))
    teacher(Lesson(MATCHES[1000:11_000], SIZE, CPU, twin=Twin(earlier, MATCHES[seen])))
    assert starts == [earlier if carries_on else None]


def test_a_refits_teacher_is_the_same_whether_its_twins_is_stored_or_not(monkeypatch, matches_read):
    monkeypatch.setattr(shrinkage, "MANY_MATCHES", 5000)
    write_snapshot("many", MATCHES[:10_000], RANKED_ALL_PICK, {})
    refit, store = cell_of("recipe=best", "snapshot=many", "refit=true"), open_store()
    first = labels_for(refit, store, CPU)[0]
    teacher_file(refit.target_key).unlink()
    matches_read.clear()
    assert np.array_equal(labels_for(refit, store, CPU)[0].values, first.values)
    assert len(matches_read) < 2 * shrinkage.ROUNDS * shrinkage.PASSES, "it started from the stored twin"
