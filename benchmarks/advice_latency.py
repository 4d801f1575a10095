"""How long a player waits: a warm answer on random ranked boards, and `advise` from cold beside `import torch`.

python benchmarks/advice_latency.py [RUN] [--boards 500] [--starts 3] [--cpu-time]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from dota_draft.advisor import Advisor
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import COMPLETE

BANS = 16  # as in Ranked All Pick
STAGES = (
    *(state for state in RANKED_ROUNDS.asked if state[0] >= state[1]),
    COMPLETE,
)  # each of the five picks, and the review
REQUESTS = {
    "ten picks with reasons, and threats": {},
    "and ten replies, as on the page": {"replies": 10},
    "and a party's pairs: everything": {"replies": 10, "party": True},
    "everything, with side and rank given": {"replies": 10, "party": True, "side": "dire", "rank": "legend"},
}


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def warm(advisor: Advisor, boards: int, clock: Callable[[], float]) -> None:
    rng, questions = np.random.default_rng(0), []
    for turn in range(boards):
        allies, enemies = STAGES[turn % len(STAGES)]
        heroes = rng.permutation(advisor.trained).tolist()
        questions.append((heroes[:allies], heroes[5 : 5 + enemies], heroes[10 : 10 + BANS]))
    advisor.advise(party=True)
    # The requests take turns, so that a slow spell on the machine falls on all alike.
    turns = []
    for asked in questions:
        turns.append([seconds(partial(advisor.advise, *asked, **how), clock) for how in REQUESTS.values()])
    for name, waits in zip(REQUESTS, 1000 * np.transpose(turns), strict=True):
        print(f"{name:40} median {np.median(waits):5.1f} ms, 99th percentile {np.percentile(waits, 99):5.1f} ms")


def cold(model: str | None, starts: int) -> None:
    advise = ["-m", "dota_draft.cli", "advise", "--enemy", "necro,axe", "--ally", "cm,lina"]
    if model:
        advise += ["--model", model]
    commands = (["-c", "import torch"], advise)
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    waits = [[seconds(partial(run, [sys.executable, *command])) for command in commands] for _ in range(starts)]
    baseline, advice = np.median(waits, axis=0)
    print(f"Cold start: advise {advice:.2f} s, import torch {baseline:.2f} s, ratio {advice / baseline:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--boards", type=int, default=500)
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="time warm answers by CPU, on a busy machine")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # as the commands do
    advisor = Advisor.load(arguments.model)
    brackets = np.count_nonzero(advisor.model.bracket_games)
    print(f"{advisor.source.summary}\n{brackets} rank brackets to average")
    warm(advisor, arguments.boards, time.process_time if arguments.cpu_time else time.perf_counter)
    cold(arguments.model, arguments.starts)


if __name__ == "__main__":
    main()
