"""Time and peak memory of `dota-draft ingest` on CSV files of made-up matches, with OpenDota's twelve columns.

python benchmarks/ingest_scale.py [ROWS ...]     # default: 2,770,000 and 27,700,000; needs 5 GB of scratch space
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def write_matches(path: Path, count: int) -> None:
    """Newest first, as listings come, with start times out of id order. Every row is kept: the most memory."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, count, 500_000):
            age = np.arange(start, min(count, start + 500_000))
            size = len(age)
            steps = rng.integers(1, 12, (size, 10)).cumsum(1)
            heroes = rng.permuted((rng.integers(0, 127, (size, 1)) + steps) % 127 + 1, axis=1)
            teams = {
                name: pl.format("[{}, {}, {}, {}, {}]", *(pl.lit(pl.Series(slot)) for slot in team.T))
                for name, team in (("radiant_team", heroes[:, :5]), ("dire_team", heroes[:, 5:]))
            }
            columns = {
                "match_id": 9_000_000_000 - 3 * age,
                "match_seq_num": 7_500_000_000 - 2 * age,
                "radiant_win": rng.random(size) < 0.53,
                "start_time": 1_790_000_000 - age // 6 + rng.integers(-30, 30, size),
                "duration": rng.integers(900, 4200, size),
                "lobby_type": np.full(size, 7),
                "game_mode": np.full(size, 22),
                "avg_rank_tier": 10 * rng.integers(1, 8, size) + rng.integers(1, 6, size),
                "num_rank_tier": rng.integers(1, 11, size),
                "cluster": rng.integers(100, 400, size),
            }
            pl.DataFrame(columns).with_columns(**teams).write_csv(file, include_header=not start)


def measure(path: Path, home: str) -> tuple[int, float, float]:
    """Matches kept, seconds, and peak resident GB (on Linux), for the whole command."""
    command = [sys.executable, "-m", "dota_draft.cli", "ingest", str(path), "--name", "scale", "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"DOTA_DRAFT_HOME": home}, stdout=subprocess.PIPE) as run:
        summary = json.load(run.stdout)
        usage = os.wait4(run.pid, 0)[2]
    return summary["kept"], time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    for rows in map(int, sys.argv[1:] or (2_770_000, 27_700_000)):
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "matches.csv"
            with ProcessPoolExecutor(1, get_context("spawn")) as writer:  # a child inherits its parent's peak memory
                writer.submit(write_matches, table, rows).result()
            kept, seconds, peak = measure(table, folder)
            size = table.stat().st_size / 1e9
            print(f"{rows:,} rows ({size:.2f} GB), {kept:,} kept: {seconds:.1f} s, peak {peak:.2f} GB")
