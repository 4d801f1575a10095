from itertools import product

import numpy as np
import pytest
from scipy import stats

from dota_draft.errors import UserError
from dota_draft.studies.ablation.contrasts import INTERACTION, MAIN_EFFECT, PAIR, arm_name, contrasts
from dota_draft.studies.definition import Ablation
from dota_draft.studies.record import Arm
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, UNDECIDED, Effect, judged


def noisy(random, truth, seed=0.0, match=0.0, both=0.0, seeds=3, blocks=50):
    """The noise arguments are standard deviations of one seed's mean."""
    by_block = random.normal(0, match, blocks) + random.normal(0, both, (seeds, blocks))
    return Effect.of(truth + random.normal(0, seed, (seeds, 1)) + np.sqrt(blocks) * by_block)


@pytest.mark.parametrize("noise", [(0, 1, 0), (1, 1, 0.5), (1, 0.1, 0.1)])
def test_intervals_cover_and_false_differences_are_rare(noise):
    random = np.random.default_rng(0)
    null, planted = ([noisy(random, truth, *noise) for _ in range(1000)] for truth in (0, 3))
    assert np.mean([effect.p_value(abs(effect.value)) < 0.05 for effect in null]) < 0.065
    assert np.mean([effect.interval[0] <= 3 <= effect.interval[1] for effect in planted]) >= 0.92


@pytest.mark.parametrize("shape", [(4, 1), (1, 30)])
def test_one_kind_of_noise_alone_gives_students_t(shape):
    sample = np.random.default_rng(1).normal(0.6, 1, shape)
    effect, reference = Effect.of(np.broadcast_to(sample, (4, 30))), stats.ttest_1samp(sample.ravel(), 0)
    assert effect.interval == pytest.approx(tuple(reference.confidence_interval()))
    assert effect.p_value(abs(effect.value)) == pytest.approx(reference.pvalue, rel=1e-3)


def test_seed_and_match_noise_are_told_apart():
    random = np.random.default_rng(2)
    effects = [noisy(random, 0, seed=2, match=1, both=2, seeds=4) for _ in range(1000)]
    assert np.mean([effect.seed_error**2 for effect in effects]) == pytest.approx((4 + 4) / 4, rel=0.1)
    assert np.mean([effect.match_error**2 for effect in effects]) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("truth", "match", "seeds", "verdict"),
    [
        (5, 0.1, 3, DIFFERS),
        (0.5, 0.01, 3, EQUIVALENT),
        (0, 0, 3, EQUIVALENT),
        (0, 3, 3, UNDECIDED),
        (5, 0, 1, UNDECIDED),
    ],
)
def test_verdicts(truth, match, seeds, verdict):
    assert judged([noisy(np.random.default_rng(3), truth, match=match, seeds=seeds)], [1])[0].verdict == verdict


def test_a_marginal_difference_does_not_survive_many_comparisons():
    marginal, nothing = (Effect([value] * 3, 200, 0.0, 1.0) for value in (2.3, 0.1))
    assert judged([marginal], [0.01])[0].verdict == DIFFERS
    assert judged([marginal, *[nothing] * 10], [0.01] * 11)[0].verdict == UNDECIDED


def grid_of(**factors):
    points = [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]
    places = [dict.fromkeys(("snapshot", "snapshot_hash"), point.get("snapshot", "one")) for point in points]
    return [
        Arm(name=arm_name(p), levels=p, overrides=[], diagnostics={}, **at)
        for p, at in zip(points, places, strict=True)
    ]


def test_main_effects_and_interactions_recover_a_planted_model():
    arms = grid_of(arch="ab", mask="xyz")
    truth = {arm.name: 10 + ("b" in arm.name) + 2 * ("y" in arm.name) + 6 * (arm.name == "b y") for arm in arms}
    found = {
        (contrast.kind, contrast.name): sum(weight * truth[arm] for arm, weight in contrast.weights.items())
        for contrast in contrasts(Ablation(name="s"), arms)
    }
    assert found[MAIN_EFFECT, "b − a"] == pytest.approx(1 + 6 / 3)
    assert found[MAIN_EFFECT, "y − x"] == pytest.approx(2 + 6 / 2)
    assert (found[INTERACTION, "(b − a) × (y − x)"], found[INTERACTION, "(b − a) × (z − x)"]) == (6, 0)
    assert found[PAIR, "b y − a y"] == 7
    assert (PAIR, "b y − a x") not in found


def test_arms_are_paired_only_within_a_snapshot():
    arms = grid_of(snapshot="12", arch="ab")
    assert [contrast.name for contrast in contrasts(Ablation(name="s"), arms)] == [
        f"snapshot={n} b − snapshot={n} a" for n in "12"
    ]
    with pytest.raises(UserError, match="different matches"):
        contrasts(Ablation(name="s", contrasts=[(arms[0].name, arms[2].name)]), arms)
