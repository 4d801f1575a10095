"""Whole commands beside their baselines, in one run: the stock loop's training alone, or release 0.1.0.

It copies the real snapshots `public` and `vh` from this home. For one that is absent it simulates as many matches, and
says so. Every command starts in a fresh process and a home with no runs, and each figure is a median over `--rounds`.
"""

import argparse
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from speed import Case, stock

from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import read_manifest, snapshot_names, snapshots_folder, write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.store.client import open_store
from dota_draft.terminal import note, print_table

CHECKOUT, RELEASE = Path(__file__).parents[1], "43474d5"
SIZES = {"public": 47_111, "vh": 411_174, "untuned": 150_000}
MASKING = [Case(arch, 0, mask) for arch in ("transformer", "set") for mask in ("complete", "uniform")] + [
    Case("linear", 0)
]
Measured = tuple[float, float]  # the baseline's figure, and ours


@dataclass
class Bench:
    folder: Path  # holds `template`, a home with the snapshots and an empty store, and `release`, the code of 0.1.0

    @contextmanager
    def home(self) -> Iterator[Path]:
        home = shutil.copytree(self.folder / "template", self.folder / "home")
        try:
            yield home
        finally:
            shutil.rmtree(home)

    def start(self, words: str, home: Path, released: bool = False, **variables: str) -> subprocess.Popen:
        code = self.folder / "release" if released else CHECKOUT
        environment = {**os.environ, "PYTHONPATH": str(code), "DOTA_DRAFT_HOME": str(home), **variables}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(
            [sys.executable, "-m", "dota_draft.cli", *words.split()], cwd=home, env=environment, **quiet
        )

    def seconds(self, words: str, home: Path, released: bool = False, **variables: str) -> float:
        started = time.perf_counter()
        if self.start(words, home, released, **variables).wait():
            raise RuntimeError(f"dota-draft {words} failed")
        return time.perf_counter() - started

    def against_release(self, *commands: str) -> list[Measured]:
        """The commands run in turn in one home."""
        sides = []
        for released in (True, False):
            with self.home() as home:
                sides.append([self.seconds(words, home, released) for words in commands])
        return list(zip(*sides, strict=True))

    def beside_a_busy_core(self, words: str) -> Measured:
        """Seconds of training on one thread, and by default."""
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                return self.training_seconds(words, OMP_NUM_THREADS="1"), self.training_seconds(words)
            finally:
                busy.kill()

    def training_seconds(self, words: str, copies: int = 1, **variables: str) -> float:
        with self.home() as home:
            for process in [self.start(f"{words} seed={seed}", home, **variables) for seed in range(copies)]:
                process.wait()
            return statistics.mean(metric(home, "train/seconds"))


def metric(home: Path, key: str, **params: str) -> list[float]:
    """Every value of a metric, in the runs with those parameters."""
    having = "".join(" AND run_uuid IN (SELECT run_uuid FROM params WHERE key = ? AND value = ?)" for _ in params)
    with closing(sqlite3.connect(home / "mlruns" / "mlflow.db")) as store:
        rows = store.execute(f"SELECT value FROM metrics WHERE key = ?{having}", [key, *sum(params.items(), ())])
        return [value for (value,) in rows]


def one_round(bench: Bench) -> Iterator[tuple[str, str, str, Measured]]:
    """The work, its baseline, its target, and seconds on both sides."""
    (linear,) = bench.against_release("train arch=linear snapshot=public")
    yield "train arch=linear snapshot=public", "0.1.0", "2×", linear
    best, further = bench.against_release("train recipe=best snapshot=vh", "train recipe=best snapshot=vh seed=1")
    yield "train recipe=best snapshot=vh", "0.1.0", "2×", best
    yield "the same with a further seed", "0.1.0", "4×", further

    rates = {case: stock(case, "loop") for case in MASKING}
    for snapshot, seeds, epochs, target in (("public", 3, 8, "6×"), ("vh", 2, 4, "8×")):
        words = f"ablate masking snapshot={snapshot} seeds={seeds} epochs={epochs}"
        matches = read_manifest(snapshot).sizes["train"] * seeds * epochs
        with bench.home() as home:
            yield (
                words,
                "stock training",
                target,
                (sum(matches / rate for rate in rates.values()), bench.seconds(words, home)),
            )
            each = statistics.harmonic_mean(metric(home, "train/matches_per_s", arch="transformer", mask="uniform"))
    in_all = each * len(os.sched_getaffinity(0))  # every core runs one such worker
    yield (
        "masked Transformer's steps in that study, a million matches",
        "stock",
        "12×",
        (1e6 / rates[MASKING[1]], 1e6 / in_all),
    )

    wide = Case("transformer", 0, width=96, layers=3)
    words = "train -m arch.width=96 arch.layers=3 snapshot=untuned epochs=4 seed=0,1"
    with bench.home() as home:
        matches = read_manifest("untuned").sizes["train"] * 4 * 2
        yield words, "stock training", "", (matches / stock(wide, "loop"), bench.seconds(words, home))

    words = "train arch=set snapshot=vh epochs=4"
    alone, busy = bench.beside_a_busy_core(words)
    yield "the set encoder's training beside a busy core", "one thread", "0.67×", (alone, busy)
    yield "two such trainings at once", "one thread", "0.67×", (alone, bench.training_seconds(words, copies=2))


def furnish(folder: Path) -> list[str]:
    """Returns the names of the snapshots that had to be simulated."""
    real, template = [name for name in SIZES if name in snapshot_names()], folder / "template"
    for name in real:
        shutil.copytree(snapshots_folder() / name, template / "data" / "snapshots" / name)
    os.environ["DOTA_DRAFT_HOME"] = str(template)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    simulated = [name for name in SIZES if name not in real]
    for name in simulated:
        write_snapshot(name, simulate(Simulation(SIZES[name])), RANKED_ALL_PICK, {})
    os.environ["DOTA_DRAFT_HOME"] = str(folder / "home")  # release 0.1.0 needs its store where it was made
    open_store()
    shutil.move(folder / "home" / "mlruns", template)
    (folder / "home").rmdir()
    os.environ["DOTA_DRAFT_HOME"] = str(template)
    subprocess.run(["git", "archive", "--output", folder / "release.tar", RELEASE], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(folder / "release.tar", folder / "release")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "release", CHECKOUT / "dota_draft"], check=True)
    return simulated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, found = parser.parse_args().rounds, dict[tuple[str, str, str], list[Measured]]()
    with tempfile.TemporaryDirectory() as folder:
        simulated = furnish(Path(folder).resolve())
        for _ in range(rounds):
            for work, baseline, target, seconds in one_round(Bench(Path(folder).resolve())):
                found.setdefault((work, baseline, target), []).append(seconds)
                note(f"{work}: {seconds[1]:.1f} s against {seconds[0]:.1f} s")
    rows = []
    for (work, baseline, target), measured in found.items():
        theirs, ours = map(statistics.median, zip(*measured, strict=True))
        rows.append([work, baseline, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}×", target])
    header = ["work", "baseline", "its seconds", "ours", "ratio", "target"]
    print_table(f"Medians of {rounds}. SIMULATED snapshots: {', '.join(simulated)}", header, rows, text_columns=2)


if __name__ == "__main__":
    main()
