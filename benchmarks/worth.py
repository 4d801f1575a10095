"""How often the intervals of `worth` cover the truth, in SIMULATED worlds with synergies, counters and composition.

Usage: python benchmarks/worth.py [--worlds 120] [--first-seed 1000]
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from diagnostics import true_tables
from scipy.special import expit
from scipy.stats import binom

from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.draft.boards import Scorer
from dota_draft.evaluation.frames import TextTable, frame_of
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.picks.rankers import TableScorer, random_scores
from dota_draft.evaluation.picks.worth import POOL, Appraiser, Offer, draw_offers, worth_blocks
from dota_draft.terminal import note

TRAINING, HELD_OUT, FRESH = 40_000, (5_000, 50_000), 25_000  # the fresh matches give the true worth
GOOD, OVERFITTED, COMPOSER, BLURRED = "Good", "Overfitted", "Knows composition", "Blurred"
DIFFERENCES = ((GOOD, OVERFITTED), (COMPOSER, GOOD), (BLURRED, COMPOSER))
PICKS = {"all": slice(None), "5": slice(4, 5)}
COMPOSER_EVERY = 4  # worlds
BLUR = 0.1  # logits, as a standard deviation


def good_tables(world: World, seed: int) -> TableScorer:
    """The true tables with errors, rightly shrunk. Like a model with a history, it knows more than the start."""
    (strength, synergy, counter), random = true_tables(world), np.random.default_rng([seed, 9])
    real = world.pick_rate > 0
    noise = random.normal(0, 0.04 / np.sqrt(2), counter.shape) * np.outer(real, real)
    pairs = ((synergy + noise + noise.T) / 2, (counter + noise - noise.T) / 2)
    return TableScorer(strength + random.normal(0, 0.03, len(real)) * real, pairs)


def composer(settings: Simulation) -> Scorer:
    """The good ranker, with the expected effect of each team's number of carries, which no pair table can express."""
    world, tables = World(settings), good_tables(World(replace(settings, composition=0)), settings.seed)
    carry_rate, expected = world.pick_rate @ world.is_carry, np.zeros((6, 6))  # [heroes seen, carries among them]
    for seen in range(6):
        later_carries = binom.pmf(range(6 - seen), 5 - seen, carry_rate)
        expected[seen, : seen + 1] = np.correlate(world.composition, later_carries)

    def scorer(boards: torch.Tensor, brackets: torch.Tensor) -> torch.Tensor:
        teams = boards.numpy().reshape(-1, 2, 5)
        by_team = expected[(teams > 0).sum(2), world.is_carry[teams].sum(2)]
        return tables(boards, brackets) + torch.from_numpy(by_team @ [1, -1]).float()

    return scorer


def blurred(ranker: Scorer) -> Scorer:
    """It makes the same choices, but its logit is noisy on finished drafts, which is where the judge reads it."""

    def scorer(boards: torch.Tensor, brackets: torch.Tensor) -> torch.Tensor:
        noise = BLUR * 12**0.5 * random_scores(boards, brackets)  # those are uniform, with a variance of 1/12
        return ranker(boards, brackets) + noise * (boards > 0).all(1)

    return scorer


def true_chances(world: World, ranker: Scorer, offers: list[Offer]) -> np.ndarray:
    """(5,) per cent: how often a team wins with the ranker's choice at each pick number."""
    chances = []
    for offer in offers:
        decisions, choices = offer.decisions, offer.logits(ranker).argmax(1)
        logits = world.logits(offer.finished(np.arange(len(choices)), choices), decisions.brackets)
        chances.append(100 * expit(logits * (1 - 2 * decisions.sides)).mean())
    return np.array(chances)


def judged(appraiser: Appraiser, rankers: dict[str, Scorer], truth: dict[str, np.ndarray]) -> dict[tuple, tuple]:
    """By ranker or difference, and pick: the truth, the claim and the judge's blocks."""
    found: dict[tuple, tuple[float, float, Blocks]] = {}
    for name, ranker in rankers.items():
        results = appraiser.by_pick(ranker)
        for pick, numbers in PICKS.items():
            found[name, pick] = truth[name][numbers].mean(), results[pick]["claim"], worth_blocks(results[pick])
    for first, second in DIFFERENCES:
        for pick in PICKS if {first, second} <= rankers.keys() else ():
            both = zip(found[first, pick], found[second, pick], strict=True)
            found[f"{first} − {second.lower()}", pick] = tuple(one - other for one, other in both)
    return found


def measure_world(seed: int) -> dict[tuple, tuple]:
    """By held-out matches, ranker and pick."""
    settings = Simulation(TRAINING + max(HELD_OUT) + FRESH, seed)
    world, matches = World(settings), simulate(settings)
    appraisers = {size: Appraiser(matches[TRAINING : TRAINING + size], matches[:TRAINING], POOL) for size in HELD_OUT}
    rivals, offers = appraisers[HELD_OUT[0]].rivals, draw_offers(matches[-FRESH:], POOL)
    rankers = {GOOD: good_tables(world, seed), OVERFITTED: rivals["raw_pairs"]}
    if seed % COMPOSER_EVERY == 0:
        rankers[COMPOSER] = composer(settings)
        rankers[BLURRED] = blurred(rankers[COMPOSER])
    tier_list = true_chances(world, rivals["baseline"], offers)
    truth = {name: true_chances(world, ranker, offers) - tier_list for name, ranker in rankers.items()}
    found = {}
    for size, appraiser in appraisers.items():
        found |= {(size, *key): result for key, result in judged(appraiser, rankers, truth).items()}
        if COMPOSER in rankers and size == max(HELD_OUT):
            appraiser.judge.penalties[-1] = 1e12  # silences the term that holds the ranker's own logit
            by_pairs = judged(appraiser, {name: rankers[name] for name in (COMPOSER, GOOD)}, truth)
            found |= {
                (size, f"{name}, by pairs alone", pick): each for (name, pick), each in by_pairs.items() if "−" in name
            }
    return found


def summary(results: list[tuple[float, float, Blocks]]) -> tuple:
    truth, claims, blocks = zip(*results, strict=True)
    value, low, high = np.array([list(each.estimate.values()) for each in blocks]).T
    errors, covered = value - truth, 100 * np.mean((low <= truth) & (truth <= high))
    return len(results), np.mean(truth), np.mean(claims), errors.mean(), errors.std(), np.mean(high - value), covered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--worlds", type=int, default=120)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments, gathered = parser.parse_args(), defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.worlds):
        note(f"World {seed}")
        for key, result in measure_world(seed).items():
            gathered[key].append(result)
    rows = [(*key, *summary(results)) for key, results in sorted(gathered.items())]
    columns = ["held_out", "ranker", "pick", "worlds", "truth", "claim", "bias", "error_sd", "margin", "covered_%"]
    title = f"SIMULATED: worth in points, with a pool of {POOL} and a start from {TRAINING:,} matches"
    TextTable(title, frame_of(rows, columns), "+.2f", {"error_sd": ".2f", "margin": ".2f", "covered_%": ".0f"}).print()
