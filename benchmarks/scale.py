"""Opening time, peak memory and throughput on 1 million and 27.7 million simulated matches. Needs 2 GB of disk.

python benchmarks/scale.py [ARCH ...]     # default: linear set transformer
"""

import os
import subprocess
import sys
import tempfile
import time

SIZES = (1_000_000, 27_700_000)


def python(*words: str) -> tuple[str, float]:
    """The output and peak resident GB (on Linux) of a fresh process."""
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return output.strip(), usage.ru_maxrss * 1024 / 1e9


MAKE = "from dota_draft.data.simulator import *; print(choose_snapshot('simulated', Simulation({})))"
OPEN = "from dota_draft.data.snapshot import open_snapshot; open_snapshot('{}')"
READ = """from dota_draft.store.client import open_store
metrics = open_store().runs()[0].metrics
print(f"{metrics['train/matches_per_s']:,.0f} matches/s, {metrics['scoring/boards_per_s']:,.0f} boards/s")"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["DOTA_DRAFT_HOME"]:
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        names = [python("-c", MAKE.format(size))[0] for size in SIZES]
        for size, name in zip(SIZES, names, strict=True):
            started = time.perf_counter()
            python("-c", OPEN.format(name))
            print(f"{size:,} matches: opened and verified in {time.perf_counter() - started:.1f} s", flush=True)
        for arch in sys.argv[1:] or ("linear", "set", "transformer"):
            for size, name, epochs in zip(SIZES, names, (2, 1), strict=True):  # the small run's second epoch is warm
                _, peak = python("-m", "dota_draft.train", f"arch={arch}", f"snapshot={name}", f"epochs={epochs}")
                print(f"{arch}, {size:,} matches: {python('-c', READ)[0]}, peak {peak:.2f} GB", flush=True)
