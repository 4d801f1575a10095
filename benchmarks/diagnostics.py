"""Tests the diagnostics of advice themselves, on SIMULATED matches whose truth is known.

ordering  how well each diagnostic orders rankers by true regret, and which ones the specialist effect fools
errors    how often an interval claims matchup knowledge that is not there, and how often it finds planted counters
speed     pair tables and the default diagnostics on 21 million training matches
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Mapping
from itertools import product

import numpy as np
import torch
from scipy.stats import binom, spearmanr

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import BRACKET_MIX, SIDE_ADVANTAGE, Simulation, World, simulate
from dota_draft.data.snapshot import Manifest, Snapshot
from dota_draft.draft.boards import Masker, Scorer
from dota_draft.draft.formats import RANKED_ALL_PICK, RANKED_ROUNDS
from dota_draft.draft.states import equally
from dota_draft.evaluation.diagnostics import diagnose
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.jackknife import Estimate
from dota_draft.evaluation.picks.answer_key import REGRET_MATCHES, true_regret
from dota_draft.evaluation.picks.decisions import drafts_of
from dota_draft.evaluation.picks.pair_scores import RELATIONS, PairResult, count_split, judge_pairs, pair_chances
from dota_draft.evaluation.picks.rankers import TableScorer, rivals_and_controls, score_boards
from dota_draft.evaluation.picks.replay import replay
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.terminal import note, print_table

HELD_OUT = 100_000


def true_tables(world: World) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each hero is worth to an ordinary player among average heroes, and what synergy and counters add."""
    rate, real = world.pick_rate, world.pick_rate > 0
    one_more_carry = binom.pmf(range(5), 4, rate @ world.is_carry) @ np.diff(world.composition)
    strength = BRACKET_MIX @ world.strength + (4 * world.synergy + 5 * world.counter) @ rate
    strength += one_more_carry * world.is_carry
    centre = (np.eye(len(rate)) - rate) * real[:, None]
    return centre @ strength, centre @ world.synergy @ centre.T, centre @ world.counter @ centre.T


def ranker_range(world: World, random: np.random.Generator) -> dict[str, Scorer]:
    """The true tables, spoilt in ways that models are. Like a trained model, all but one credit skill to the hero."""
    strength, synergy, counter = true_tables(world)
    as_played, real = strength + world.specialist, world.pick_rate > 0
    rankers: dict[str, Scorer] = {
        "sees_through": TableScorer(strength, (synergy, counter)),
        "model": TableScorer(as_played, (synergy, counter)),
        "context_hidden": TableScorer(as_played),
    }
    for hero_noise, (pair_weight, pair_noise) in product((0.02, 0.05, 0.15), ((0, 0), (1, 0), (1, 0.04), (3, 0.1))):
        noise = random.normal(0, pair_noise / np.sqrt(2), counter.shape) * np.outer(real, real)
        pairs = (pair_weight * synergy + noise + noise.T, pair_weight * counter + noise - noise.T)
        blurred = as_played + random.normal(0, hero_noise, len(real)) * real
        rankers[f"{hero_noise}/{pair_weight}/{pair_noise}"] = TableScorer(blurred, pairs if pair_weight else None)
    return rankers


def judge(rankers: Mapping[str, Scorer], matches: Matches, heroes: np.ndarray) -> dict[str, PairResult]:
    chances, counts = {n: pair_chances(r, heroes, 0) for n, r in rankers.items()}, count_split(matches, heroes)
    return {
        relation: judge_pairs({name: both[index] for name, both in chances.items()}, counts[relation], Diagnostics())
        for index, relation in enumerate(RELATIONS)
    }


def measure_world(settings: Simulation) -> dict[str, dict[str, float]]:
    """Each diagnostic's value by ranker, higher being better, and `truth`: minus the true regret."""
    world, matches, random = World(settings), simulate(settings), np.random.default_rng(settings.seed)
    train, held_out, heroes = matches[:-HELD_OUT], matches[-HELD_OUT:], np.flatnonzero(world.pick_rate)
    rankers = ranker_range(world, random) | rivals_and_controls(count_pairs(train, train.table_size()))
    first = held_out[:REGRET_MATCHES]
    _, regret = true_regret(rankers, world, drafts_of(first, random), heroes)
    values = {"truth": {name: -lost for name, lost in regret["all"].items()}}
    for split, counted in (("training", train), ("held-out", held_out)):
        for relation, result in judge(rankers, counted, heroes).items():
            standings = result["top_five"]["rankers"]
            values[f"Top five, {relation}, {split}"] = {name: standings[name]["score"] for name in rankers}
            defined = {name: value for name, value in result["partial_spearman"].items() if value is not None}
            values[f"Partial Spearman, {relation}, {split}"] = defined
    standings = replay(rankers, rankers["shrunk_pairs"], held_out, heroes, Diagnostics().alternatives)["picks"]["all"]
    values["Replay score"] = {name: standings["rankers"][name]["score"] for name in rankers}

    masker, generator = Masker(equally(RANKED_ROUNDS.scored), torch.device("cpu")), torch.Generator().manual_seed(0)
    boards, losing = masker(torch.from_numpy(held_out.heroes), generator).numpy(), 1 - 2 * held_out.radiant_win
    values["Log loss on scored states, negated"] = {
        name: -np.logaddexp(0, losing * (SIDE_ADVANTAGE + score_boards(ranker, boards, held_out.bracket))).mean()
        for name, ranker in rankers.items()
    }
    return values


def ordering(worlds: int) -> None:
    runs: dict[int, list[dict[str, dict[str, float]]]] = {0: [], 1: []}
    for specialists, seed in product(runs, range(worlds)):
        note(f"World {seed}, specialists={specialists}")
        runs[specialists].append(measure_world(Simulation(900_000, seed, specialists=specialists)))

    def agreement(specialists: int, diagnostic: str) -> str:
        rhos = [
            spearmanr([(value, run["truth"][name]) for name, value in run[diagnostic].items()]).statistic
            for run in runs[specialists]
        ]
        return f"{np.mean(rhos):+.2f} ({min(rhos):+.2f} to {max(rhos):+.2f})"

    def flattery(diagnostic: str) -> list[str]:
        leads = np.array([run[diagnostic]["model"] - run[diagnostic]["sees_through"] for run in runs[1]])
        return [f"{leads.mean():+.4f}", f"{(leads > 0).sum()} of {worlds}"]

    print_table(
        f"SIMULATED: Spearman with minus the true regret over {len(runs[0][0]['truth'])} rankers, mean (range) of "
        f"{worlds} worlds; and the lead of a ranker that credits specialists' skill to the hero over one that does not",
        ["Diagnostic", "No specialists", "Specialists", "Lead", "Preferred in"],
        [[name, agreement(0, name), agreement(1, name), *flattery(name)] for name in runs[0][0]],
    )


def errors(trials: int) -> None:
    rows = []
    for counters, count in ((0, trials), (1, trials // 5), (2, trials // 5)):
        gains: dict[str, list[Estimate]] = {"Top five, enemy": [], "Replay score": []}
        for seed in range(count):
            settings = Simulation(327_680, seed, synergy=0, counters=counters, composition=0)
            world, matches = World(settings), simulate(settings)
            shrunk = rivals_and_controls(count_pairs(matches[:-HELD_OUT], matches.table_size()))["shrunk_pairs"]
            tier_list = TableScorer(true_tables(world)[0])
            rankers = {"model": shrunk, "shrunk_pairs": shrunk, "baseline": tier_list, "context_hidden": tier_list}
            heroes = np.flatnonzero(world.pick_rate)
            top_five = judge(rankers, matches[-HELD_OUT:], heroes)["enemy"]["top_five"]
            replayed = replay(rankers, shrunk, matches[-HELD_OUT // 10 :], heroes, Diagnostics().alternatives)
            for leads, comparison in zip(gains.values(), (top_five, replayed["picks"]["all"]), strict=True):
                leads.append(comparison["rankers"]["model"]["gain"])
        for name, leads in gains.items():
            above, mean = sum(lead["low"] > 0 for lead in leads), np.mean([lead["value"] for lead in leads])
            rows.append([name, counters, f"{above} of {count}", f"{mean:+.3f}"])
    print_table(
        "SIMULATED: the shrunk pair table's gain over the true tier list, on 100,000 held-out matches (replay: 10,000)",
        ["Diagnostic", "Counters", "Interval above zero", "Mean gain"],
        rows,
    )


def speed(training: int) -> None:
    """Counting does not depend on the outcomes' truth, so a million simulated matches are repeated."""
    held_out, few = training * 2 // 15, simulate(Simulation(1 << 20))
    count = training + held_out
    with tempfile.TemporaryFile() as file:  # mapped, as a snapshot's columns are
        heroes = np.asarray(np.memmap(file, np.int16, "w+", shape=(count, 10)))
        for start in range(0, count, len(few)):
            heroes[start : start + len(few)] = few.heroes[: count - start]
        won, brackets, zeros = np.resize(few.radiant_win, count), np.resize(few.bracket, count), np.zeros(count, int)
        matches = Matches(heroes, won, brackets, zeros, zeros, zeros, few.trace_rows, few.trace_slots)
        sizes = {"train": training, "val": held_out, "test": 0}
        snapshot = Snapshot(Manifest("speed", "", "", "match_id", sizes, RANKED_ALL_PICK, None, None), matches)
        began = time.perf_counter()
        tables = count_pairs(snapshot.split("train"), matches.table_size())
        print(f"Pair tables for {training:,} SIMULATED matches: {time.perf_counter() - began:.1f} s")
        scorer = rivals_and_controls(tables)["shrunk_pairs"]
        tracemalloc.start()
        began = time.perf_counter()
        context = {"counts": tables, "radiant_rate": 0.5, "training": snapshot.split("train")}
        diagnose(scorer, HeldOut(**vars(snapshot.split("val")), snapshot=snapshot, split="val", **context), 300, 20)
        seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1] / 2**20
        print(f"Default diagnostics with {held_out:,} held out: {seconds:.1f} s, {peak:.0f} MiB allocated at peak")


if __name__ == "__main__":
    studies = {"ordering": (ordering, 5), "errors": (errors, 200), "speed": (speed, 21_000_000)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--count", type=int, help="worlds (5), trials (200) or training matches (21,000,000)")
    arguments = parser.parse_args()
    study, default = studies[arguments.study]
    study(arguments.count or default)
