"""Whole commands beside their baselines, in one run: commit cc05f42, or the stock loop's training alone.

It reads the real snapshots `public` and `vh` from this home. For one that is absent it simulates as many matches, and
says so. Every command starts in a fresh process, the sides take turns, and each figure is a median over `--rounds`.
"""

import argparse
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from homes import CHECKOUT, CLI, RUNS_OF_STUDY, STUDY, Home, crowd, output_of
from speed import Case, stock

from dota_draft.data.snapshot import snapshot_names, snapshots_folder
from dota_draft.terminal import note, print_table

BASELINE = "cc05f42"
REAL = ("public", "vh")
SIZES = {"public": 47_111, "vh": 411_174, "untuned": 150_000, "million": 1_000_000, "largest": 27_700_000}
TINY_MATCHES, TINY_RUNS = 3_000, 30
MASKING = [Case(arch, 0, mask) for arch in ("transformer", "set") for mask in ("complete", "uniform")]
MASKING.append(Case("linear", 0))
OF_THE_STORE = {"runs": "runs", "a fully stored ablate": STUDY, "delete --dry-run": "delete masking --dry-run"}

SIMULATE = """
import sys
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
write_snapshot(sys.argv[1], simulate(Simulation(int(sys.argv[2]))), RANKED_ALL_PICK, {})
"""
OPEN_STORE = "from dota_draft.store.client import open_store; open_store()"
TRAINING_MATCHES = "from dota_draft.data.snapshot import read_manifest; print(read_manifest('{}').sizes['train'])"
# The first run of a study also works out what its runs share. Each is loaded anew, since a model remembers boards.
MEASURE = """
import time
from pathlib import Path
import dota_draft.evaluation.diagnostics
from dota_draft.data.snapshot import open_snapshot
from dota_draft.evaluation.held_out import held_out_for
from dota_draft.evaluation.measurements import usual_measurements
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.models.saved import load_model
from dota_draft.process import keep_freed_memory
keep_freed_memory()
(path,) = Path("mlruns/models").glob("*.safetensors")
matches = held_out_for(load_model(path), open_snapshot("public"), "val")
for _ in range(2):
    scorer, started = load_model(path).score, time.perf_counter()
    for measurement in usual_measurements(Diagnostics()):
        measurement.take(scorer, matches)
    print(time.perf_counter() - started)
"""
# A refit has seen every match, so it is judged on the next ones that the simulation would draw.
LATER_LOSS = """
import sys, torch
from pathlib import Path
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.models.saved import load_model
seen = int(sys.argv[1])
later = simulate(Simulation(seen + seen // 5))[seen:]
boards, bracket, won = map(torch.from_numpy, (later.heroes, later.bracket, later.radiant_win))
for home in sys.argv[2:]:
    models = map(load_model, Path(home).glob("mlruns/models/*.safetensors"))
    (refit,) = (model for model in models if model.card.own.refit)
    logits = refit.score(boards.long(), bracket.long())
    print(torch.nn.functional.binary_cross_entropy_with_logits(logits.double(), won.double()).item())
"""


class Timing(NamedTuple):
    work: str
    baseline: str
    target: str  # for the baseline's seconds over ours
    theirs: float
    ours: float


class Bench:
    """It makes each snapshot and home when a row first needs it."""

    def __init__(self, folder: Path, tiny: bool) -> None:
        self.folder, self.tiny = folder, tiny
        self.simulated: list[str] = []
        self.losses: list[tuple[str, float, float]] = []  # of what, the baseline's, and ours
        self._furnished: dict[str, list[Home]] = {}
        (folder / "empty").mkdir()
        self._empty = Home(folder / "empty")  # holds every snapshot, and a store with no runs
        self._empty.python("-c", OPEN_STORE)
        self._empty.python("-m", "compileall", "-q", str(CHECKOUT / "dota_draft"))

    @cached_property
    def _baseline_code(self) -> Path:
        archive, code = self.folder / "baseline.tar", self.folder / "baseline"
        subprocess.run(["git", "archive", "--output", archive, BASELINE], cwd=CHECKOUT, check=True)
        shutil.unpack_archive(archive, code)
        self._empty.python("-m", "compileall", "-q", str(code / "dota_draft"))
        return code

    def size(self, snapshot: str) -> int:
        return TINY_MATCHES if self.tiny else SIZES[snapshot]

    def _snapshot(self, name: str) -> Path:
        if name in REAL and name in snapshot_names() and not self.tiny:
            return snapshots_folder() / name
        if name not in self.simulated:
            self._empty.python("-c", SIMULATE, name, str(self.size(name)))
            self.simulated.append(name)
        return self._empty.folder / "data" / "snapshots" / name

    def keep_losses(self, work: str, theirs: float, ours: float) -> None:
        self.losses.append((work, theirs, ours))
        note(f"{work}: log loss {ours:.6f} against {theirs:.6f} ({BASELINE})")

    def stock_rate(self, case: Case) -> float:
        """Matches a second in the stock loop. A tiny run lets the quickest case stand for all."""
        return self._quickest_stock_rate if self.tiny else stock(case, "loop")

    @cached_property
    def _quickest_stock_rate(self) -> float:
        return stock(Case("linear", 0), "loop")

    def new_home(self, snapshot: str, of_baseline: bool = False, name: str = "home") -> Home:
        """With that snapshot and no runs, in place of the side's last home of that name."""
        folder = self.folder / f"{name}-{BASELINE if of_baseline else 'ours'}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._empty.folder / "mlruns", folder / "mlruns")
        (folder / "data" / "snapshots").mkdir(parents=True)
        (folder / "data" / "snapshots" / snapshot).symlink_to(self._snapshot(snapshot))
        return Home(folder, self._baseline_code if of_baseline else CHECKOUT)

    def both_sides(self, snapshot: str, name: str = "home") -> list[Home]:
        """The baseline's home, and ours. Neither side reads all that the other stores."""
        return [self.new_home(snapshot, of_baseline, name) for of_baseline in (True, False)]

    def after(self, words: str) -> list[Home]:
        """Each side's home once that command has run there on `public`."""
        if words not in self._furnished:
            homes = self.both_sides("public", f"furnished{len(self._furnished)}")
            for home in homes:
                home.seconds(words)
            self._furnished[words] = homes
        return self._furnished[words]

    def crowded(self, runs: int) -> list[Home]:
        """Each side's home with that many runs, the last of which have just been made."""
        if (name := f"among{runs}") not in self._furnished:
            homes = [home.copy(f"{name}-{home.folder.name}") for home in self.after(STUDY)]
            for home in homes:
                crowd(home, TINY_RUNS if self.tiny else runs)
                home.seconds("runs")  # fills any cache, as the command that made the last run would have
            self._furnished[name] = homes
        return self._furnished[name]


def refit(bench: Bench) -> Iterator[Timing]:
    words, homes = "train recipe=best refit=true snapshot=million", bench.both_sides("million")
    yield Timing(words, BASELINE, "2×", *(home.seconds(words) for home in homes))
    bench.keep_losses("million: the validation run", *map(_validation_loss, homes))
    later = homes[1].python("-c", LATER_LOSS, str(bench.size("million")), *(str(home.folder) for home in homes))
    bench.keep_losses("million: the refit, on a fifth as many later matches", *map(float, later.split()))


def largest(bench: Bench) -> Iterator[Timing]:
    words, homes, wholes, teachers = "train recipe=best snapshot=largest", bench.both_sides("largest"), [], []
    for home in homes:
        wholes.append(home.seconds(words))
        teachers += home.metric("train/teacher_seconds")
        note(f"  {home.folder.name}: {wholes[-1]:.1f} s, and its teacher {teachers[-1]:.1f} s")
    yield Timing(f"{words} (27.7 million)", BASELINE, "2×", *wholes)
    yield Timing("its teacher", BASELINE, "4×", *teachers)
    bench.keep_losses("largest: the validation split", *map(_validation_loss, homes))


def measuring(bench: Bench) -> Iterator[Timing]:
    homes = bench.after("train arch=transformer snapshot=public epochs=1")
    sides = [map(float, home.python("-c", MEASURE, OMP_NUM_THREADS="1").split()) for home in homes]
    for run, seconds in zip(("a study's first run", "each later run"), zip(*sides, strict=True), strict=True):
        yield Timing(f"measuring a Transformer on public, on one thread: {run}", BASELINE, "2×", *seconds)


def masking(bench: Bench) -> Iterator[Timing]:
    words, homes = "ablate masking snapshot=public seeds=3 epochs=8", bench.both_sides("public")
    theirs, ours = (home.seconds(words) for home in homes)
    yield Timing(words, BASELINE, "1.23×", theirs, ours)
    matches = _training_matches(homes[1], "public") * 3 * 8
    yield Timing(words, "stock training", "", sum(matches / bench.stock_rate(case) for case in MASKING), ours)


def listing(bench: Bench) -> Iterator[Timing]:
    for verb in ("runs", "studies"):
        seconds = [home.seconds(verb) for home in bench.after(STUDY)]
        yield Timing(f"{verb} among {RUNS_OF_STUDY} runs", BASELINE, "2×", *seconds)


def among(runs: int, bench: Bench) -> Iterator[Timing]:
    crowded, (_, small) = bench.crowded(runs), bench.after(STUDY)
    for name, words in OF_THE_STORE.items():
        theirs, ours, among_few = (home.seconds(words) for home in (*crowded, small))
        yield Timing(f"{name} among {runs:,} runs", BASELINE, "", theirs, ours)
        yield Timing(f"{name} among {runs:,} runs", f"ours among {RUNS_OF_STUDY}", "0.67×", among_few, ours)


def masking_on_vh(bench: Bench) -> Iterator[Timing]:
    words, home = "ablate masking snapshot=vh seeds=2 epochs=4", bench.new_home("vh")
    matches = _training_matches(home, "vh") * 2 * 4
    theirs = sum(matches / bench.stock_rate(case) for case in MASKING)
    yield Timing(words, "stock training", "", theirs, home.seconds(words))


def wide(bench: Bench) -> Iterator[Timing]:
    words, home = "train -m arch.width=96 arch.layers=3 snapshot=untuned epochs=4 seed=0,1", bench.new_home("untuned")
    matches = _training_matches(home, "untuned") * 4 * 2
    rate = bench.stock_rate(Case("transformer", 0, width=96, layers=3))
    yield Timing(words, "stock training", "", matches / rate, home.seconds(words))


def busy(bench: Bench) -> Iterator[Timing]:
    def training_seconds(copies: int = 1, **variables: str) -> float:
        home, words = bench.new_home("vh"), shlex.split("train arch=set snapshot=vh epochs=4")
        for process in [home.start([*CLI, *words, f"seed={seed}"], **variables) for seed in range(copies)]:
            output_of(process)
        return statistics.mean(home.metric("train/seconds"))

    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinning:
        try:
            one_thread, by_default = training_seconds(OMP_NUM_THREADS="1"), training_seconds()
        finally:
            spinning.kill()
    yield Timing("the set encoder's training beside a busy core", "one thread", "0.67×", one_thread, by_default)
    yield Timing("two such trainings at once", "one thread", "0.67×", one_thread, training_seconds(copies=2))


def _validation_loss(home: Home) -> float:
    (loss,) = set(home.metric("val/log_loss/5v5"))  # a refit may quote its validation run's
    return loss


def _training_matches(home: Home, snapshot: str) -> int:
    return int(home.python("-c", TRAINING_MATCHES.format(snapshot)))


# The longest comes last. Nothing was tuned on a store of 900 runs, or on `wide`.
ROWS: dict[str, Callable[[Bench], Iterator[Timing]]] = {
    "listing": listing,
    "measuring": measuring,
    "store2500": partial(among, 2_500),
    "store900": partial(among, 900),
    "masking": masking,
    "refit": refit,
    "busy": busy,
    "wide": wide,
    "masking_vh": masking_on_vh,
    "largest": largest,
}


def print_medians(timings: list[Timing], title: str) -> None:
    rows = []
    for work, baseline, target in dict.fromkeys(timing[:3] for timing in timings):
        rounds = [timing[3:] for timing in timings if timing[:3] == (work, baseline, target)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        rows.append([work, baseline, len(rounds), f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}×", target])
    print_table(title, ["work", "baseline", "rounds", "its seconds", "ours", "ratio", "target"], rows, text_columns=2)


def print_losses(losses: list[tuple[str, float, float]]) -> None:
    """Rounds that gave the same numbers share a row."""
    rows = [[work, f"{old:.6f}", f"{new:.6f}", f"{new - old:+.6f}"] for work, old, new in dict.fromkeys(losses)]
    if rows:
        print_table("Log loss at 5v5. The target is within 0.00005", ["SIMULATED", BASELINE, "ours", "change"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}. Default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only check that the rows work, on very little data")
    args, timings, failed = parser.parse_args(), list[Timing](), list[str]()
    if strays := set(args.rows) - ROWS.keys():
        parser.error(f"there is no row '{min(strays)}'. Choose from {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve(), args.tiny)
        try:
            for row in args.rows or ROWS:
                try:
                    for timing in (timing for _ in range(args.rounds) for timing in ROWS[row](bench)):
                        timings.append(timing)
                        note(f"{timing.work}: {timing.ours:.2f} s against {timing.theirs:.2f} s ({timing.baseline})")
                except Exception:  # the other rows are still worth having
                    traceback.print_exc()
                    failed.append(row)
        finally:  # after Ctrl-C too
            kind = "TINY sizes, whatever the rows say" if args.tiny else "Medians"
            print_medians(timings, f"{kind}. SIMULATED snapshots: {', '.join(bench.simulated) or 'none'}")
            print_losses(bench.losses)
    if failed:
        raise SystemExit(f"These rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
