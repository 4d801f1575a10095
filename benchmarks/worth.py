"""How often the intervals of `worth` cover the truth, in SIMULATED worlds with synergies, counters and composition.

Real teams are balanced, and simulated ones are not. So with `--planted RUN` the line-ups are those of that run's
snapshot. The truth is then the run's own forecast at 5v5, and only the held-out outcomes are SIMULATED, from it.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from diagnostics import true_tables
from scipy.special import expit
from scipy.stats import binom

from dota_draft.api import load_run
from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.boards import Scorer
from dota_draft.evaluation.frames import TextTable, frame_of
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.picks.rankers import TableScorer, score_boards
from dota_draft.evaluation.picks.worth import POOL, Appraiser, Offer, draw_offers, worth_blocks
from dota_draft.terminal import note

TRAINING, HELD_OUT, FRESH = 40_000, (5_000, 50_000), 25_000  # the fresh matches give the true worth
GOOD, OVERFITTED, COMPOSER, INSIDER = "Good", "Overfitted", "Knows composition", "Knows a hidden role"
DIFFERENCES = ((GOOD, OVERFITTED), (COMPOSER, GOOD), (INSIDER, GOOD))
PICKS = {"all": slice(None), "5": slice(4, 5)}
COMPOSER_EVERY = 4  # worlds
Results = dict[tuple, tuple]  # the truth, the claim and the judge's blocks


def good_tables(world: World, seed: int) -> TableScorer:
    """The true tables with errors, rightly shrunk. Like a model with a history, it knows more than the start."""
    (strength, synergy, counter), random = true_tables(world), np.random.default_rng([seed, 9])
    real = world.pick_rate > 0
    noise = random.normal(0, 0.04 / np.sqrt(2), counter.shape) * np.outer(real, real)
    pairs = ((synergy + noise + noise.T) / 2, (counter + noise - noise.T) / 2)
    return TableScorer(strength + random.normal(0, 0.03, len(real)) * real, pairs)


def composer(world: World, settings: Simulation) -> Scorer:
    """The good ranker, with the expected effect of each team's number of carries, which no pair table can express."""
    tables = good_tables(World(replace(settings, composition=0)), settings.seed)
    carry_rate, expected = world.pick_rate @ world.is_carry, np.zeros((6, 6))  # [heroes seen, carries among them]
    for seen in range(6):
        later_carries = binom.pmf(range(6 - seen), 5 - seen, carry_rate)
        expected[seen, : seen + 1] = np.correlate(world.composition, later_carries)

    def scorer(boards: torch.Tensor, brackets: torch.Tensor) -> torch.Tensor:
        teams = boards.numpy().reshape(-1, 2, 5)
        by_team = expected[(teams > 0).sum(2), world.is_carry[teams].sum(2)]
        return tables(boards, brackets) + torch.from_numpy(by_team @ [1, -1]).float()

    return scorer


def true_chances(truth: Scorer, ranker: Scorer, offers: list[Offer]) -> np.ndarray:
    """(5,) per cent: how often a team wins with the ranker's choice at each pick number."""
    chances = []
    for offer in offers:
        decisions, choices = offer.decisions, offer.logits(ranker).argmax(1)
        logits = score_boards(truth, offer.finished(np.arange(len(choices)), choices), decisions.brackets)
        chances.append(100 * expit(logits * (1 - 2 * decisions.sides)).mean())
    return np.array(chances)


def true_worth(
    truth: Scorer, rankers: dict[str, Scorer], tier_list: Scorer, offers: list[Offer]
) -> dict[str, np.ndarray]:
    zero = true_chances(truth, tier_list, offers)
    return {name: true_chances(truth, ranker, offers) - zero for name, ranker in rankers.items()}


def judged(appraiser: Appraiser, rankers: dict[str, Scorer], truth: dict[str, np.ndarray]) -> Results:
    """By held-out matches, ranker or difference, and pick."""
    found, size = Results(), len(appraiser.matches)
    for name, ranker in rankers.items():
        results = appraiser.by_pick(ranker)
        for pick, numbers in PICKS.items():
            found[size, name, pick] = truth[name][numbers].mean(), results[pick]["claim"], worth_blocks(results[pick])
    for first, second in DIFFERENCES:
        for pick in PICKS if {first, second} <= rankers.keys() else ():
            both = zip(found[size, first, pick], found[size, second, pick], strict=True)
            found[size, f"{first} − {second.lower()}", pick] = tuple(one - other for one, other in both)
    return found


def simulated_world(seed: int, hidden_role: bool) -> Results:
    """With `hidden_role`, composition counts heroes drawn at random, so that none of the judge's terms can see it."""
    settings, random = Simulation(TRAINING + max(HELD_OUT) + FRESH, seed), np.random.default_rng([seed, 8])
    world, matches = World(settings), simulate(settings)
    if hidden_role:
        world.is_carry[world.pick_rate > 0] = random.permutation(world.is_carry[world.pick_rate > 0])
        won = random.random(len(matches)) < expit(world.logits(matches.heroes, matches.bracket))
        matches = replace(matches, radiant_win=won)

    def truth(boards: torch.Tensor, brackets: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(world.logits(boards.numpy(), brackets.numpy()))

    sizes = HELD_OUT[1:] if hidden_role else HELD_OUT
    appraisers = [Appraiser(matches[TRAINING : TRAINING + size], matches[:TRAINING], POOL) for size in sizes]
    rivals, rankers = appraisers[0].rivals, dict[str, Scorer]({GOOD: good_tables(world, seed)})
    if not hidden_role:
        rankers[OVERFITTED] = rivals["raw_pairs"]
    if seed % COMPOSER_EVERY == 0:
        rankers[INSIDER if hidden_role else COMPOSER] = composer(world, settings)
    worth = true_worth(truth, rankers, rivals["baseline"], draw_offers(matches[-FRESH:], POOL))
    found = {key: result for each in appraisers for key, result in judged(each, rankers, worth).items()}
    return {key: result for key, result in found.items() if not hidden_role or key[1].startswith(INSIDER)}


def simulated_worlds(seeds: range) -> Iterator[Results]:
    for seed in seeds:
        yield simulated_world(seed, hidden_role=False)
        if seed % (2 * COMPOSER_EVERY) == 0:
            yield simulated_world(seed, hidden_role=True)


def planted_worlds(run: str, seeds: range) -> Iterator[Results]:
    model = load_run(run).model
    snapshot, rankers = open_snapshot(model.card.snapshot), {"The run's model": model.score}
    training, held_out = snapshot.split("train"), snapshot.split("val")
    tier_list = Appraiser(held_out, training, POOL).rivals["baseline"]
    worth = true_worth(model.score, rankers, tier_list, draw_offers(held_out, POOL))
    chances = expit(score_boards(model.score, held_out.heroes, held_out.bracket))
    for seed in seeds:
        won = np.random.default_rng(seed).random(len(chances)) < chances
        yield judged(Appraiser(replace(held_out, radiant_win=won), training, POOL), rankers, worth)


def summary(results: list[tuple[float, float, Blocks]]) -> tuple:
    truth, claims, blocks = zip(*results, strict=True)
    value, low, high = np.array([list(each.estimate.values()) for each in blocks]).T
    errors, covered = value - truth, 100 * np.mean((low <= truth) & (truth <= high))
    return len(results), np.mean(truth), np.mean(claims), errors.mean(), errors.std(), np.mean(high - value), covered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--worlds", type=int, default=120)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--planted", metavar="RUN")
    arguments, gathered = parser.parse_args(), defaultdict(list)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.worlds)
    worlds = planted_worlds(arguments.planted, seeds) if arguments.planted else simulated_worlds(seeds)
    for done, found in enumerate(worlds):
        note(f"World {done + 1}")
        for key, result in found.items():
            gathered[key].append(result)
    rows = [(*key, *summary(results)) for key, results in sorted(gathered.items())]
    columns = ["held_out", "ranker", "pick", "worlds", "truth", "claim", "bias", "error_sd", "margin", "covered_%"]
    title = f"SIMULATED outcomes: worth in points, with a pool of {POOL}"
    TextTable(title, frame_of(rows, columns), "+.2f", {"error_sd": ".2f", "margin": ".2f", "covered_%": ".0f"}).print()
