"""How often an interval between training windows misses the truth, on real matches: python benchmarks/windows.py NAME

Each dealing shuffles the matches outside the snapshot's test split, as if their dates were dealt at random, so nothing
can go stale. It holds out as many as the validation split has, trains an arm on each of four windows of the rest, and
takes the interval of each pair's gap at 5v5 as a study does. Windows of one size truly differ by zero. For others the
truth is their mean gap over all the dealings.
"""

import argparse
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import Span
from dota_draft.evaluation.forecasts import Quality, quality
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.log_loss import match_losses
from dota_draft.named_code import call_target
from dota_draft.runs.cell import Cell
from dota_draft.runs.compose import compose
from dota_draft.runs.model import untrained_model
from dota_draft.runs.planner import Planner
from dota_draft.studies.ablation.sample_noise import Trained, sample_variance
from dota_draft.studies.statistics import Effect
from dota_draft.terminal import note, print_table
from dota_draft.training.fit import fit
from dota_draft.training.targets import Lesson

SEEDS, CPU = 2, torch.device("cpu")


def sliding(size: int, step: int) -> list[Span]:
    return [(place * step, place * step + size) for place in range(4)]


DESIGNS = {  # the arm and its windows
    "linear, disjoint windows of 6,000": ("arch=linear", sliding(6000, 6000)),
    "linear, overlapping windows of 6,000": ("arch=linear", sliding(6000, 1500)),
    "linear, nested windows of 1,500 to 12,000": ("arch=linear", [(0, 1500 * 2**place) for place in range(4)]),
    "linear cut short at 2 epochs, disjoint 20,000": ("arch=linear epochs=2", sliding(20_000, 20_000)),
    "the teacher of recipe=quick, disjoint 20,000": ("recipe=quick", sliding(20_000, 20_000)),
}


class Judged(NamedTuple):
    losses: np.ndarray  # (seeds, blocks)
    lead: np.ndarray  # (blocks,): of the first seed over the constant
    quality: Quality


def networks(cell: Cell, matches: Matches) -> list[nn.Module]:
    """One for each seed. A teacher is the same for all."""
    if teacher := call_target(cell.config.target, Lesson(matches, cell.table_size, CPU)).teacher:
        return [teacher.network] * SEEDS
    trained = []
    for seeded in (cell.changed(seed=seed) for seed in range(SEEDS)):
        trained.append(network := untrained_model(seeded, "").network)
        fit(network, matches, matches.radiant_win, cell.mask, seeded.config, CPU)
    return trained


def judged(cell: Cell, window: Matches, held_out: Matches) -> Judged:
    heroes, bracket, won = map(torch.from_numpy, (held_out.heroes, held_out.bracket, held_out.radiant_win))
    logits = [network(heroes.long(), bracket.long()).detach() for network in networks(cell, window)]
    losses = np.array([Blocks.of(match_losses(each, won)).values for each in logits])
    constant = match_losses(torch.tensor(window.radiant_win.mean()).logit().expand(len(won)), won)
    chances = logits[0].double().sigmoid().numpy()
    return Judged(losses, Blocks.of(constant).values - losses[0], quality(chances, held_out.radiant_win))


def dealing(number: int, cell: Cell, windows: list[Span]) -> list[tuple[Effect, Effect]]:
    """For each pair of windows, its gap without and with the noise of their samples."""
    matches, count = cell.snapshot.split("trainval"), cell.snapshot.manifest.sizes["val"]
    held_out, dealt = np.split(np.random.default_rng(number).permutation(len(matches)), [count])
    arms = {span: judged(cell, matches.take(dealt[slice(*span)]), matches.take(held_out)) for span in windows}
    gaps = []
    for pair in combinations(windows, 2):
        gap = Effect.of(arms[pair[0]].losses - arms[pair[1]].losses)
        trained = [
            Trained(weight, span, span[1] - span[0], arms[span].quality, arms[span].lead)
            for weight, span in zip((1, -1), pair, strict=True)
        ]
        gaps.append((gap, gap.widened(sample_variance(gap, count, trained))))
    return gaps


def miss_rates(dealings: list[list[tuple[Effect, Effect]]], one_size: bool) -> list[str]:
    values = np.array([[gap.value for gap, _ in pairs] for pairs in dealings])
    errors = abs(values if one_size else values - values.mean(0))
    half_widths = np.array(
        [
            [(plain.interval[1] - plain.value, gap.interval[1] - gap.value, gap.match_margin) for plain, gap in pairs]
            for pairs in dealings
        ]
    )
    return [f"{rate:.1%}" for rate in (errors[..., None] > half_widths).mean((0, 1))]


def main(snapshot: str, count: int) -> None:
    planner, rows = Planner(), []
    for name, (words, windows) in DESIGNS.items():
        # The windows are handed over directly. The cell's own few matches only size its network.
        cell = planner.prepare(compose([*words.split(), f"snapshot={snapshot}", "train_fraction=0.01"]))
        dealings = [dealing(number, cell, windows) for number in range(count)]
        one_size = len({stop - start for start, stop in windows}) == 1
        rows.append([name, len(dealings), *miss_rates(dealings, one_size)])
        note(f"Done: {name}")
    header = ["Arm and windows", "Dealings", "Without sample noise", "As a study takes it", "With no seed margin"]
    print_table(f"95% intervals that miss the truth, of six a dealing, on {snapshot}", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", help="with at least 100,000 matches")
    parser.add_argument("--dealings", type=int, default=50)
    arguments = parser.parse_args()
    main(arguments.snapshot, arguments.dealings)
