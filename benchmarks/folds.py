"""How often an interval over folds covers the truth, on SIMULATED matches: python benchmarks/folds.py

Each trial draws a fresh sample, cross-validates two models on it, and takes the interval of their difference in log
loss as a study does. The truth is that difference's mean over all the trials, and so over training samples too. The
models are ridge fits of hero strengths, which have a closed form, so that hundreds of trials are affordable.
"""

import argparse

import numpy as np
from scipy.special import expit

from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.studies.statistics import Effect
from dota_draft.terminal import print_table

POOL, MATCHES = 400_000, 4000
# The two penalties compared. The nearer they are, the more of their gap is the luck of the training sample.
PAIRS = {"far apart": (100.0, 100_000.0), "near": (100.0, 400.0), "both too weak": (1.0, 30.0)}


def signs_of(heroes: np.ndarray, size: int) -> np.ndarray:
    signs = np.zeros((len(heroes), size), np.float32)
    np.put_along_axis(signs, heroes.astype(int), np.repeat([1, -1], 5)[None], 1)
    signs[:, 0] = 1  # Radiant's advantage
    return signs


def fold_losses(signs: np.ndarray, won: np.ndarray, rows: slice) -> dict[float, np.ndarray]:
    """On the held-out `rows`, by penalty. One Newton step from zero, where a match's curvature is a quarter."""
    training, outcomes = np.delete(signs, rows, 0), np.delete(won, rows)
    gram, pull, losses = training.T @ training, 4 * training.T @ (outcomes - 0.5), {}
    for penalty in {penalty for pair in PAIRS.values() for penalty in pair}:
        logits = signs[rows] @ np.linalg.solve(gram + penalty * np.eye(len(gram)), pull)
        losses[penalty] = np.logaddexp(0, np.where(won[rows], -logits, logits))
    return losses


def effects(signs: np.ndarray, won: np.ndarray, folds: int) -> dict[str, Effect]:
    size = len(won) // folds
    by_fold = [fold_losses(signs, won, slice(k * size, (k + 1) * size)) for k in range(folds)]
    found = {}
    for name, (first, second) in PAIRS.items():
        gaps = Blocks.joined([Blocks.of(losses[first] - losses[second]) for losses in by_fold])
        found[name] = Effect.of(gaps.values[None])
    return found


def coverage(found: list[Effect]) -> str:
    truth = np.mean([effect.value for effect in found])
    return f"{np.mean([abs(effect.value - truth) <= effect.match_margin for effect in found]):.1%}"


def main(trials: int) -> None:
    settings, random, rows = Simulation(POOL), np.random.default_rng(0), []
    pool = simulate(settings)
    chances = expit(World(settings).logits(pool.heroes, pool.bracket))
    for folds in (2, 5, 10):
        results = []
        for _ in range(trials):
            drawn = random.integers(POOL, size=MATCHES)
            won = random.random(MATCHES) < chances[drawn]
            results.append(effects(signs_of(pool.heroes[drawn], pool.heroes.max() + 1), won, folds))
        for name in PAIRS:
            plain = [result[name] for result in results]
            rows.append([name, folds, coverage(plain), coverage([effect.over_folds() for effect in plain])])
    title = f"95% intervals that cover the truth, in {trials:,} SIMULATED samples of {MATCHES:,} matches"
    print_table(title, ["penalties", "folds", "match noise alone", "as a study takes it"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    main(parser.parse_args().trials)
