"""Which comparisons a study makes. Each is a weighted sum of arms that were scored on the same matches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

from dota_draft.errors import UserError, unknown
from dota_draft.home import groups
from dota_draft.studies.definition import Ablation
from dota_draft.studies.record import Arm

MAIN_EFFECT, INTERACTION, PAIR = "main effect", "interaction", "pair"


@dataclass(frozen=True)
class Contrast:
    kind: str
    name: str
    snapshot: str
    weights: dict[str, float]  # by arm; they sum to zero


def arm_name(levels: Mapping[str, str]) -> str:
    """For example `set uniform epochs=48`."""
    return " ".join(level if key in groups() and level != "none" else f"{key}={level}" for key, level in levels.items())


def _pair(first: Arm, second: Arm) -> Contrast:
    if first.snapshot_hash != second.snapshot_hash:
        raise UserError(f"'{first.name}' and '{second.name}' are scored on different matches, and cannot be paired.")
    if first is second:
        raise UserError(f"A contrast compares '{first.name}' with itself. Name two arms.")
    return Contrast(PAIR, f"{first.name} − {second.name}", first.snapshot, {first.name: 1, second.name: -1})


def grid_factors(arms: Sequence[Arm]) -> dict[str, list[str]]:
    """Each factor's levels. Empty for a single factor, whose effects are just its pairs, and for a grid with gaps."""
    factors = {key: list(dict.fromkeys(arm.levels.get(key, "") for arm in arms)) for key in arms[0].levels}
    factors = {key: levels for key, levels in factors.items() if len(levels) > 1}
    points = {tuple(arm.levels.get(key) for key in factors) for arm in arms}
    is_whole = len(arms) == len(points) == math.prod(map(len, factors.values()))
    return factors if is_whole and len(factors) > 1 else {}


def _factorial(arms: Sequence[Arm]) -> Iterator[Contrast]:
    """Main effects (each level against its factor's first) and two-way interactions, averaged over other factors."""
    factors = grid_factors(arms)
    for keys in chain(combinations(factors, 1), combinations(factors, 2)):
        others = len(arms) / math.prod(len(factors[key]) for key in keys)
        for levels in product(*(factors[key][1:] for key in keys)):
            steps = {key: {level: 1, factors[key][0]: -1} for key, level in zip(keys, levels, strict=True)}
            signs = {arm.name: math.prod(steps[key].get(arm.levels.get(key, ""), 0) for key in keys) for arm in arms}
            names = [" − ".join(arm_name({key: level}) for level in step) for key, step in steps.items()]
            weights = {name: sign / others for name, sign in signs.items() if sign}
            if len(keys) == 1:
                yield Contrast(MAIN_EFFECT, names[0], arms[0].snapshot, weights)
            else:
                yield Contrast(INTERACTION, f"({names[0]}) × ({names[1]})", arms[0].snapshot, weights)


def _neighbours(first: Arm, second: Arm) -> bool:
    """Whether two arms are compared: grid arms if they differ in one factor, and a named arm with every other."""
    return sum(first.levels[key] != second.levels[key] for key in first.levels.keys() & second.levels.keys()) <= 1


def contrasts(study: Ablation, arms: Sequence[Arm]) -> list[Contrast]:
    by_name = {arm.name: arm for arm in arms}
    for name in (*chain(*study.contrasts), study.baseline):
        if name is not None and name not in by_name:
            raise unknown("arm", name, by_name)
    found: list[Contrast] = []
    for snapshot in dict.fromkeys(arm.snapshot_hash for arm in arms):
        together = [arm for arm in arms if arm.snapshot_hash == snapshot]
        if grid := [arm for arm in together if arm.levels]:
            found += _factorial(grid)
        if study.baseline and (baseline := by_name[study.baseline]) in together:
            found += [_pair(arm, baseline) for arm in together if arm is not baseline]
        elif not study.contrasts:
            found += [
                _pair(later, earlier) for earlier, later in combinations(together, 2) if _neighbours(earlier, later)
            ]
    found += [_pair(by_name[first], by_name[second]) for first, second in study.contrasts]
    return list({(contrast.snapshot, contrast.name): contrast for contrast in found}.values())
