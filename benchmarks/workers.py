"""The speed of `workers=2` against one single-threaded process: whole commands, on simulated matches.

python benchmarks/workers.py
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

GRID = "train -m arch=transformer snapshot=simulated simulation.matches=20000 seed=0,1"
SET_UP = """
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.tracking.store import open_store
choose_snapshot("simulated", Simulation(20000)), open_store()
"""


def measure(words: list[str]) -> tuple[float, float, list[float]]:
    """Seconds in all, seconds from the first run's start to the last one's end, and the losses."""
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
        environment |= {"DOTA_DRAFT_HOME": home, "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
        subprocess.run([sys.executable, "-c", SET_UP], env=environment, check=True)
        started = time.perf_counter()
        command = [sys.executable, "-m", "dota_draft.cli", *words]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        with closing(sqlite3.connect(Path(home, "mlruns", "mlflow.db"))) as store:
            (span,) = store.execute("SELECT (max(end_time) - min(start_time)) / 1000.0 FROM runs").fetchone()
            losses = store.execute("SELECT value FROM metrics WHERE key LIKE 'val/log_loss/%' ORDER BY 1").fetchall()
    return seconds, span, losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    grid = [*GRID.split(), "device=cpu", f"epochs={parser.parse_args().epochs}"]
    one, two = measure(grid), measure([*grid, "workers=2"])
    for name, index in (("Whole command", 0), ("First run's start to last run's end", 1)):
        print(f"{name}: {one[index]:.1f} s alone, {two[index]:.1f} s with workers=2: {one[index] / two[index]:.2f}×")
    print("The losses are", "identical" if one[2] == two[2] else "DIFFERENT")
