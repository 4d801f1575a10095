"""Time the rerun of a finished 45-run study and the building of its report, beside the cost of their imports.

Usage: python benchmarks/studies.py [FOLDER]. The study is trained in FOLDER first, unless it is already there.
"""

import os
import subprocess
import sys
import tempfile
import time

VERB = ["-m", "dota_draft.cli"]
# Few matches keep training short. A run's record has the same 200 blocks and 24 epochs as on a real snapshot.
STUDY = ["ablate", "grid", "seeds=5", "snapshot=simulated", "simulation.matches=3000", "diagnostics.min_games=3"]


def seconds(arguments: list[str], folder: str) -> float:
    started, environment = time.perf_counter(), {**os.environ, "DOTA_DRAFT_HOME": folder}
    subprocess.run([sys.executable, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main(folder: str) -> None:
    seconds([*VERB, *STUDY], folder)
    imports = seconds(["-c", "import dota_draft.runs.stages"], folder)
    print(f"Importing torch and MLflow: {imports:.1f} s")
    for name, arguments in (("Rerun of the finished study", STUDY), ("Report of 45 runs", ["report", "grid"])):
        taken = seconds([*VERB, *arguments], folder)
        print(f"{name}: {taken:.1f} s, {taken / imports:.1f} times the imports")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
