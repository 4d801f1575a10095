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


class Round(NamedTuple):
    seeds: float  # an arm so far, on average
    verdicts: np.ndarray


class Outcome(NamedTuple):
    """One study's verdicts, three ways on the same draws."""

    fixed: np.ndarray
    half: np.ndarray  # of half as many fixed seeds, which is what `auto` must beat to be worth having
    auto: np.ndarray
    seeds_to_match: float  # when `auto` has decided all that the fixed seeds do, or ends. NaN if they decide nothing
    seeds: float  # when `auto` ends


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


def in_rounds(arms: dict[str, Arm], margin: float) -> list[Round]:
    seeds, rounds = dict.fromkeys(arms, LOOKS[0]), []
    while True:
        family = compared(arms, seeds, margin, sequential=True)
        rounds.append(Round(sum(seeds.values()) / len(arms), verdicts_of(family)))
        if not isinstance(totals := next_round(family, [margin] * len(family), seeds), dict):
            return rounds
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
        endings = [in_rounds(planted(random, noise, truths), margin)[-1] for _ in range(studies)]
        rates.append(f"{np.mean([wrong in ending.verdicts for ending in endings]):.1%}")
    return rates


def against_fixed(arms: dict[str, Arm]) -> Outcome:
    rounds = in_rounds(arms, MARGIN)
    fixed, half = (
        verdicts_of(compared(arms, dict.fromkeys(arms, seeds), MARGIN, sequential=False))
        for seeds in (FIXED, FIXED // 2)
    )
    decided = fixed != UNDECIDED
    matched = next((each for each in rounds if UNDECIDED not in each.verdicts[decided]), rounds[-1])
    return Outcome(fixed, half, rounds[-1].verdicts, matched.seeds if decided.any() else np.nan, rounds[-1].seeds)


def cost_row(outcomes: Sequence[Outcome]) -> list[str]:
    """A comparison that the fixed seeds leave undecided is no verdict to reach, so it earns `auto` nothing."""
    fixed, half, auto, seeds_to_match, seeds = map(np.array, zip(*outcomes, strict=True))
    decided = fixed != UNDECIDED
    reached = [each[decided] for each in (auto == fixed, auto != UNDECIDED, half == fixed, half != UNDECIDED)]
    shares = [f"{np.mean(each):.1%}" for each in (decided, auto != UNDECIDED, *reached)]
    return [f"{np.nanmean(seeds_to_match):.1f}", f"{seeds.mean():.1f}", *shares]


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
    in_order = sorted(groups.items(), key=lambda group: group[0][:2])
    rows = [[arms, name, *cost_row(outcomes)] for (arms, _, name), outcomes in in_order]
    header = ["Arms", "Studies", "Seeds to match", "Seeds in all", "Fixed decide", "Auto decides"]
    header += ["Auto: same", "Auto: any", "Half: same", "Half: any"]
    title = f"Against a fixed {FIXED} seeds. The last four columns: of their verdicts, the share that others reach"
    print_table(title, header, rows)


def main(count: int) -> None:
    random = np.random.default_rng(0)
    header = ["Noise", "'Differs'", "Tight margin", "Any of 4 arms", "'Equivalent'", "Wide margin"]
    rows = [[name, *error_rates(random, noise, count)] for name, noise in MIXES.items()]
    print_table(f"False verdicts, with the truth at zero or at the margin, in {count:,} studies", header, rows)
    print_costs(np.random.default_rng(1), count // 10)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
