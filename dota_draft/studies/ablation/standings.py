"""How each arm stands against the leader, and how much each factor of the grid matters, on the ranking measure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import polars as pl

from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.studies.ablation.contrasts import grid_factors
from dota_draft.studies.ablation.pairing import PairedArms, Weights
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, Effect, judged, needed_to_settle

LEADS, NOT_APART, TRAILS, BEHIND = "leads", "not yet told apart", "may be behind", "behind"
ONE_SEED, NOT_COMPARED = "no verdict", "not compared"
_COLUMNS = texts("arm", "standing") | numbers("gap", "low", "high") | counts("seeds_needed") | numbers("matches_needed")
_COLUMNS |= counts("seeds")  # the number that the arm shares with the leader


@dataclass(frozen=True)
class Factor:
    key: str
    best: str
    worst: str
    weights: Weights  # the worst level minus the best, averaged over the rest of the grid
    gap: Effect  # how much worse the worst level is


def shortfall(study: PairedArms, weights: Weights) -> Effect | None:
    """The weighted sum on the ranking measure, signed so that positive is worse."""
    effect = study.effect(weights, study.measure.name)
    return effect.negated() if effect and study.measure.higher_is_better else effect


def is_steady(effect: Effect, margin: float) -> bool:
    """Whether the effect exceeds the margin in every seed, and exceeds match noise, so only seed noise is in doubt."""
    return min(effect.by_seed) > margin and effect.value > (effect.match_margin or 0)


def _sides(weights: Weights) -> frozenset[frozenset[str]]:
    """A key that is the same for A minus B as for B minus A."""
    return frozenset(frozenset(arm for arm in weights if weights[arm] * sign > 0) for sign in (1, -1))


def _judge_family(study: PairedArms, family: Sequence[Weights]) -> list[Effect | None]:
    """Verdicts corrected over all pairs, because the best and the worst arm are chosen after seeing the results.

    A difference that the study planned keeps its verdict, so that a report never contradicts its own tables.
    """
    name = study.measure.name
    planned = {_sides(each.weights): effect.verdict for each, measure, _, effect in study.planned if measure == name}
    gaps = {index: gap for index, weights in enumerate(family) if (gap := shortfall(study, weights))}
    found: list[Effect | None] = [None] * len(family)
    for index, gap in zip(gaps, judged(list(gaps.values()), [study.margin(name)] * len(gaps)), strict=True):
        found[index] = replace(gap, verdict=planned.get(_sides(family[index]), gap.verdict))
    return found


def _standing(gap: Effect | None, margin: float) -> dict[str, Any]:
    if gap is None:
        return {"standing": NOT_COMPARED}
    row = gap.row | {"gap": gap.value}
    if None in gap.interval:
        return row | {"standing": ONE_SEED}
    if gap.verdict == EQUIVALENT:
        return row | {"standing": EQUIVALENT}
    if gap.verdict == DIFFERS and gap.value > 0:
        return row | {"standing": BEHIND}
    seeds, matches = needed_to_settle(gap, margin)
    standing = TRAILS if is_steady(gap, margin) else NOT_APART
    return row | {"standing": standing, "seeds_needed": seeds, "matches_needed": matches}


def standings(study: PairedArms, ranking: Sequence[str]) -> pl.DataFrame:
    """Best first, and then the arms on that snapshot that have no finished run."""
    leader, *others = ranking
    pairs = [{worse: 1, better: -1} for better, worse in combinations(ranking, 2)]  # the leader's come first
    margin, gaps = study.margin(study.measure.name), _judge_family(study, pairs)
    absent = [arm.name for arm in study.record.arms if arm.snapshot == study.snapshot and arm.name not in ranking]
    rows = [{"arm": leader, "standing": LEADS if shortfall(study, {leader: 1}) else NOT_COMPARED}]
    rows += [{"arm": arm} | _standing(gap, margin) for arm, gap in zip(others, gaps, strict=False)]
    rows += [{"arm": arm, "standing": NOT_COMPARED} for arm in absent]
    return frame_of(rows, _COLUMNS)


def _difference(worse: Sequence[str], better: Sequence[str]) -> Weights:
    return dict.fromkeys(worse, 1 / len(worse)) | dict.fromkeys(better, -1 / len(better))


def factors(study: PairedArms) -> list[Factor]:
    """The factors of a full grid of two or more, sorted by the gap between their best and worst level."""
    grid = [arm for arm in study.record.arms if arm.levels and arm.snapshot == study.snapshot]
    if not grid or not all(shortfall(study, {arm.name: 1}) for arm in grid):
        return []
    steps = []
    for key, levels in grid_factors(grid).items():
        at = {level: [arm.name for arm in grid if arm.levels.get(key, "") == level] for level in levels}
        means = {level: shortfall(study, dict.fromkeys(arms, 1)) for level, arms in at.items()}
        badness = {level: mean.value if mean else math.inf for level, mean in means.items()}
        for better, worse in combinations(sorted(levels, key=badness.__getitem__), 2):
            steps.append((key, better, worse, _difference(at[worse], at[better])))
    gaps = _judge_family(study, [weights for *_, weights in steps])
    found = [Factor(*step, gap) for step, gap in zip(steps, gaps, strict=True) if gap]
    widest: dict[str, Factor] = {}
    for factor in sorted(found, key=lambda factor: -factor.gap.value):
        widest.setdefault(factor.key, factor)
    return list(widest.values())


def matters_more(study: PairedArms, first: Factor, second: Factor) -> bool:
    """Whether the first factor's gap is shown to be wider than the second's."""
    weights = defaultdict[str, float](float, first.weights)
    for arm, weight in second.weights.items():
        weights[arm] -= weight
    excess = shortfall(study, weights)
    return first.gap.verdict == DIFFERS and excess is not None and (excess.interval[0] or 0) > 0


def gap_within(study: PairedArms, factor: Factor, key: str, level: str) -> Effect | None:
    """A factor's gap among the arms at one level of another."""
    arms = [arm for arm in factor.weights if study.arms[arm].levels.get(key, "") == level]
    worse, better = ([arm for arm in arms if factor.weights[arm] * sign > 0] for sign in (1, -1))
    return shortfall(study, _difference(worse, better))
