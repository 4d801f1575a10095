"""Rebuild the table that every model's positions start from, on the training split of public-2026.

python scripts/learn_positions.py SNAPSHOT
"""

import argparse
import json

import numpy as np
from scipy.optimize import linear_sum_assignment

from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.nicknames import find_hero
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.training.positions import STARTER_FILE, fit_positions

SOURCE = (
    "Learned from the line-ups of public matches of 2026-07-29, in github.com/sradowana-ux/dota-balance-audit "
    "(MIT, Copyright (c) 2026 Radowana Binta Shaamim)."
)
# Line-ups give five groups with no names. These heroes name them and take no part in the fit. They are model-labelled.
TYPICAL = ("Anti-Mage", "Storm Spirit", "Centaur Warrunner", "Hoodwink", "Warlock")
ROUNDS = 500
PRIOR_GAMES = 1  # the start is random, so it should count for little


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot")
    matches = open_snapshot(parser.parse_args().snapshot).split("train")
    start = np.random.default_rng(0).dirichlet([10] * TEAM_SIZE, matches.table_size()).T
    rates = fit_positions(matches, start, ROUNDS, PRIOR_GAMES)[0]
    shares = rates / rates.sum(0)
    _, groups = linear_sum_assignment(shares[:, [find_hero(name) for name in TYPICAL]].T, maximize=True)
    shares = shares[groups].round(3).clip(min=0.001)  # no position is impossible
    lines = ",\n".join(f'"{hero}": {shares[:, hero].tolist()}' for hero in np.unique(matches.heroes))
    STARTER_FILE.write_text(f'{{"source": {json.dumps(SOURCE)},\n"shares": {{\n{lines}\n}}}}\n', encoding="utf-8")
    print(f"Wrote {STARTER_FILE}")


if __name__ == "__main__":
    main()
