import numpy as np
import pytest
from scipy import stats

from dota_draft.evaluation.jackknife import Blocks, block_edges, estimate, leave_out


def test_one_match_a_block_gives_students_interval():
    values = np.random.default_rng(0).normal(1, 2, 60)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    with_gaps = np.insert(values, [3, 3, 40], np.nan)
    assert Blocks.of(with_gaps).estimate == pytest.approx({"value": values.mean(), "low": low, "high": high}, abs=1e-6)


def test_leaving_blocks_out_and_summing_over_them_agree():
    values = np.random.default_rng(1).normal(size=1000)
    edges = block_edges(len(values))
    means = leave_out(np.add.reduceat(values, edges[:-1])) / leave_out(np.diff(edges))
    assert estimate(means[0], means[1:]) == pytest.approx(Blocks.of(values).estimate, abs=1e-6)


def test_a_paired_interval_covers_the_truth_and_ignores_what_both_share():
    random, covered = np.random.default_rng(2), []
    for _ in range(400):
        shared = random.normal(0, 50, 777)
        gap = Blocks.of(shared + random.exponential(1, 777)) - Blocks.of(shared)
        covered.append(gap.estimate["low"] < 1 < gap.estimate["high"])
    assert 0.92 < np.mean(covered) < 0.98 and gap.standard_error == pytest.approx(777**-0.5, rel=0.25)


def test_one_match_gives_no_interval():
    assert Blocks.of(np.array([0.5])).estimate == estimate(0.5, []) == {"value": 0.5, "low": None, "high": None}
