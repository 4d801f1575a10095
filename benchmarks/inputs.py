"""What three inputs cost: the CPU time of whole runs with and without them, taking turns in one process."""

import argparse
import os
import statistics
import tempfile
import time

import numpy as np

from dota_draft import api
from dota_draft.data.columns import Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.process import own_this_process
from dota_draft.terminal import print_table

ARMS = ("arch=transformer", "arch=set", "arch=linear", "recipe=best")
INPUTS = ["region", "bans", "rating"]


def with_columns(matches: Matches) -> Matches:
    """Each says a little of who won, since an input with no effect costs less."""
    random, won = np.random.default_rng(0), matches.radiant_win[:, None]
    banned = random.integers(1, 100, (len(matches), 10)) + 10 * (won == np.arange(10) % 2)
    bans = np.stack(np.broadcast_arrays(banned, np.arange(10) % 2, np.arange(10)), 2)
    return matches.with_columns(
        region=Column.category(random.integers(10, size=len(matches)) + won[:, 0]),
        bans=Column(bans.astype(np.int16), Kind.BANS),
        rating=Column.number(random.normal(0.1 * won * np.repeat([1, -1], 5))),
    )


def cpu_seconds(*words: str, inputs: list[str]) -> float:
    started = time.process_time()
    api.train(*words, inputs=inputs, retrain=True)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", default=ARMS)
    parser.add_argument("--matches", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1)
    args, rows = parser.parse_args(), []
    own_this_process()  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DOTA_DRAFT_HOME"] = folder
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        write_snapshot("columns", with_columns(simulate(Simulation(args.matches))), RANKED_ALL_PICK, {})
        cpu_seconds("arch=linear", "epochs=1", inputs=INPUTS)  # imports, and what all runs of a snapshot share
        for arm in args.arms:
            turns = [[cpu_seconds(arm, inputs=inputs) for inputs in ([], INPUTS)] for _ in range(args.rounds)]
            without, with_three = map(statistics.median, zip(*turns, strict=True))
            rows.append([arm, f"{without:.1f}", f"{with_three:.1f}", f"{with_three / without:.2f}×"])
    print_table("CPU seconds of a run", ["arm", "no inputs", "three inputs", "ratio"], rows)


if __name__ == "__main__":
    main()
