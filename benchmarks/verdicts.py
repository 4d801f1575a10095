"""Error rates of the studies' intervals and verdicts, on synthesised block losses whose truth is known.

Usage: python benchmarks/verdicts.py [COMPARISONS]. Each row draws that many (default 2,000) for each column.
"""

import sys
from itertools import product

import numpy as np

from dota_draft.evaluation.jackknife import BLOCKS
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, Effect, judged
from dota_draft.terminal import print_table

MARGIN, PLANTED, FAMILY = 0.0005, 0.001, 20
# Standard deviations, in nats, of one arm's mean loss: from its seed, from the matches, and from the two together.
NOISE = {
    "matches": (0, 2e-4, 0),
    "mostly matches": (5e-5, 2e-4, 5e-5),
    "even": (2e-4, 2e-4, 1e-4),
    "mostly seeds": (3e-4, 5e-5, 5e-5),
    "seed × match": (0, 0, 2e-4),
}


def comparison(random: np.random.Generator, seeds: int, noise: tuple[float, ...], truth: float) -> Effect:
    """Two arms' block losses, with heavy tails and a large common part that pairing must cancel."""
    common, (seed, match, both) = random.normal(0.66, 0.02, BLOCKS), noise

    def arm() -> np.ndarray:
        by_block, by_cell = (random.standard_t(5, shape) / np.sqrt(5 / 3) for shape in (BLOCKS, (seeds, BLOCKS)))
        return common + random.normal(0, seed, (seeds, 1)) + np.sqrt(BLOCKS) * (match * by_block + both * by_cell)

    return Effect.of(arm() + truth - arm())


def rates(random: np.random.Generator, seeds: int, noise: tuple[float, ...], count: int) -> list[float]:
    null, planted, edge = ([comparison(random, seeds, noise, t) for _ in range(count)] for t in (0, PLANTED, MARGIN))

    def share(verdict: str, effects: list[Effect], together: int = 1) -> float:
        families = (effects[start : start + together] for start in range(0, count - together + 1, together))
        return np.mean(
            [any(each.verdict == verdict for each in judged(family, [MARGIN] * together)) for family in families]
        )

    covered = np.mean([effect.interval[0] <= PLANTED <= effect.interval[1] for effect in planted])
    return [
        share(DIFFERS, null),
        share(DIFFERS, null, FAMILY),
        share(EQUIVALENT, edge),
        covered,
        share(DIFFERS, planted),
    ]


def main(count: int) -> None:
    random = np.random.default_rng(0)
    rows = [
        [name, seeds, *(f"{rate:.1%}" for rate in rates(random, seeds, noise, count))]
        for seeds, (name, noise) in product((2, 3, 5), NOISE.items())
    ]
    header = ["Noise", "Seeds", "False 'differs'", f"Any in {FAMILY}", "False 'equivalent'", "Coverage", "Power"]
    print_table(f"{count:,} comparisons a cell. Coverage and power are for a planted {PLANTED} nats", header, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
