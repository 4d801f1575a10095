"""Error rates and cost of `seeds=auto`, on SYNTHESISED block losses whose truth is known.

Usage: python benchmarks/sequential.py [STUDIES]. Each mix of noise draws that many (default 2,000) for an error rate,
and a tenth as many for each planted effect. The rounds are those of the shipped `next_round`.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from verdicts import MARGIN, NOISE

from dota_draft.evaluation.jackknife import BLOCKS
from dota_draft.studies.ablation.contrasts import PAIR, Contrast
from dota_draft.studies.ablation.pairing import Compared
from dota_draft.studies.ablation.rounds import next_round
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, LOOKS, UNDECIDED, Effect, judged
from dota_draft.terminal import print_table

FIXED = 10  # seeds of the study that it is compared with
EFFECTS = (0, 0.5, 1, 2, 4, 10)  # in margins
MIXES = NOISE | {"small and even": (7e-5, 7e-5, 3e-5)}
TIGHT, WIDE = MARGIN / 100, MARGIN * 100  # margins at which only one verdict can come, so that its errors all show


class Arm:
    """Block losses with heavy tails. A seed is drawn when it is first asked for."""

    def __init__(self, random: np.random.Generator, noise: tuple[float, ...], truth: float) -> None:
        self.random, (self.seed_noise, match_noise, self.joint_noise) = random, noise
        self.by_block, self.drawn = truth + match_noise * self._block_noise(1), np.empty((0, BLOCKS))

    def _block_noise(self, rows: int) -> np.ndarray:
        return self.random.standard_t(5, (rows, BLOCKS)) * np.sqrt(BLOCKS * 3 / 5)

    def losses(self, seeds: int) -> np.ndarray:
        if (more := seeds - len(self.drawn)) > 0:
            own = self.random.normal(0, self.seed_noise, (more, 1)) + self.joint_noise * self._block_noise(more)
            self.drawn = np.vstack([self.drawn, self.by_block + own])
        return self.drawn[:seeds]


class Ending(NamedTuple):
    seeds: float  # an arm, on average
    verdicts: np.ndarray


def planted(random: np.random.Generator, noise: tuple[float, ...], truths: Sequence[float]) -> dict[str, Arm]:
    return {str(number): Arm(random, noise, truth) for number, truth in enumerate(truths)}


def verdicts_of(family: list[Compared]) -> np.ndarray:
    return np.array([each.effect.verdict for each in family])


def compared(arms: dict[str, Arm], seeds: dict[str, int], margin: float, sequential: bool) -> list[Compared]:
    """Every pair, over the seeds that it shares."""
    contrasts, effects = [], []
    for first, second in combinations(arms, 2):
        shared = min(seeds[first], seeds[second])
        contrasts.append(Contrast(PAIR, "", "", {first: 1, second: -1}))
        effect = Effect.of(arms[first].losses(shared) - arms[second].losses(shared))
        effects.append(replace(effect, sequential=sequential))
    verdicts = judged(effects, [margin] * len(effects))
    return [Compared(contrast, "", None, effect) for contrast, effect in zip(contrasts, verdicts, strict=True)]


def in_rounds(arms: dict[str, Arm], margin: float) -> Ending:
    seeds = dict.fromkeys(arms, LOOKS[0])
    while True:
        family = compared(arms, seeds, margin, sequential=True)
        if not isinstance(totals := next_round(family, [margin] * len(family), seeds), dict):
            return Ending(sum(seeds.values()) / len(arms), verdicts_of(family))
        seeds |= totals


def error_rates(random: np.random.Generator, noise: tuple[float, ...], count: int) -> list[str]:
    cases = (
        (DIFFERS, [0, 0], MARGIN, count),
        (DIFFERS, [0, 0], TIGHT, count),
        (DIFFERS, [0] * 4, MARGIN, count // 4),
        (EQUIVALENT, [0, MARGIN], MARGIN, count),
        (EQUIVALENT, [0, WIDE], WIDE, count),
    )
    rates = []
    for wrong, truths, margin, studies in cases:
        endings = [in_rounds(planted(random, noise, truths), margin) for _ in range(studies)]
        rates.append(f"{np.mean([wrong in ending.verdicts for ending in endings]):.1%}")
    return rates


def against_fixed(arms: dict[str, Arm]) -> list[float]:
    """The seeds that auto takes, and the shares of the comparisons by how the two end on the same draws."""
    seeds, auto = in_rounds(arms, MARGIN)
    fixed = verdicts_of(compared(arms, dict.fromkeys(arms, FIXED), MARGIN, sequential=False))
    by_auto, by_fixed = auto != UNDECIDED, fixed != UNDECIDED
    ends = auto == fixed, by_fixed & ~by_auto, by_auto & ~by_fixed, by_auto & by_fixed & (auto != fixed)
    return [seeds, *(end.mean() for end in ends)]


def print_costs(random: np.random.Generator, count: int) -> None:
    groups = defaultdict(list)
    for (name, noise), effect, _ in product(MIXES.items(), EFFECTS, range(count)):
        outcome = against_fixed(planted(random, noise, [0, effect * MARGIN]))
        for group in ((2, 0, name), (2, 1, f"effect of {effect:4g} margins"), (2, 2, "all")):
            groups[group].append(outcome)
    for (name, noise), _ in product(MIXES.items(), range(count)):
        outcome = against_fixed(planted(random, noise, random.choice(EFFECTS, 4) * MARGIN))
        for group in ((4, 0, name), (4, 2, "all")):
            groups[group].append(outcome)
    rows = []
    for (arms, _, name), outcomes in sorted(groups.items(), key=lambda group: group[0][:2]):
        seeds, *shares = np.mean(outcomes, 0)
        median = np.median([outcome[0] for outcome in outcomes])
        rows.append([arms, name, f"{seeds:.1f}", f"{median:.1f}", *(f"{share:.1%}" for share in shares)])
    header = ["Arms", "Studies", "Seeds an arm", "Median", "Same verdict", "Only fixed", "Only auto", "Swapped"]
    print_table(f"Against a fixed {FIXED} seeds. Swapped: one says 'differs' and the other 'equivalent'", header, rows)


def main(count: int) -> None:
    random = np.random.default_rng(0)
    header = ["Noise", "'Differs'", "Tight margin", "Any of 4 arms", "'Equivalent'", "Wide margin"]
    rows = [[name, *error_rates(random, noise, count)] for name, noise in MIXES.items()]
    print_table(f"False verdicts, with the truth at zero or at the margin, in {count:,} studies", header, rows)
    print_costs(random, count // 10)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
