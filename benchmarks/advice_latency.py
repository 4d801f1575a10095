"""How long a player waits: a warm answer on random ranked boards, and `advise` from cold beside `import torch`.

python benchmarks/advice_latency.py [RUN] [--boards 500] [--starts 3]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from dota_draft.advisor import Advisor
from dota_draft.commands.advisor import load_advisor
from dota_draft.draft.states import VIEWS

BANS = 16  # as in Ranked All Pick
REQUESTS = {
    "ten picks with reasons, and bans": {},
    "and ten replies, as on the page": {"replies": 10},
    "the same with side and rank given": {"replies": 10, "side": "dire", "rank": "legend"},
}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def warm(advisor: Advisor, boards: int) -> None:
    rng, questions = np.random.default_rng(0), []
    for turn in range(boards):
        allies, enemies = VIEWS[turn % len(VIEWS)]
        heroes = rng.permutation(advisor.trained).tolist()
        questions.append((heroes[:allies], heroes[5 : 5 + enemies], heroes[10 : 10 + BANS]))
    advisor.advise()
    # The requests take turns, so that a slow spell on the machine falls on all alike.
    turns = [[seconds(partial(advisor.advise, *asked, **how)) for how in REQUESTS.values()] for asked in questions]
    for name, waits in zip(REQUESTS, 1000 * np.transpose(turns), strict=True):
        print(f"{name:40} median {np.median(waits):5.1f} ms, 99th percentile {np.percentile(waits, 99):5.1f} ms")


def cold(model: str | None, starts: int) -> None:
    advise = ["-m", "dota_draft.cli", "advise", "--enemy", "necro,axe", "--ally", "cm,lina"]
    commands = (["-c", "import torch"], advise + ["--model", str(model)] * bool(model))
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    waits = [[seconds(partial(run, [sys.executable, *command])) for command in commands] for _ in range(starts)]
    baseline, advice = np.median(waits, axis=0)
    print(f"Cold start: advise {advice:.2f} s, import torch {baseline:.2f} s, ratio {advice / baseline:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--boards", type=int, default=500)
    parser.add_argument("--starts", type=int, default=3)
    arguments = parser.parse_args()
    advisor = load_advisor(arguments.model)
    brackets = np.count_nonzero(advisor.model.pairs.bracket_games)
    print(f"{advisor.provenance.summary}\n{brackets} rank brackets to average")
    warm(advisor, arguments.boards)
    cold(arguments.model, arguments.starts)


if __name__ == "__main__":
    main()
