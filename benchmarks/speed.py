"""Speed against stock PyTorch, side by side in one run, and the start-up time of each command.

Our side is the real `train` command, with Lightning and MLflow, on simulated matches. Its figure is the run's own
`train/matches_per_s` after the first epoch, as the baselines do not time their warm-up either. The two sides take
turns, and each figure is the median over `--rounds`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from dota_draft.process import own_this_process
from dota_draft.terminal import note, print_table

CLI = [sys.executable, "-m", "dota_draft.cli"]
STOCK_STEPS = {"transformer": 20, "set": 150, "linear": 1500}  # a few seconds at the default size
MATCHES = {"transformer": 102_400, "set": 512_000, "linear": 1_024_000}
STOCK_ENVIRONMENT = dict(os.environ)  # from before our side chooses how its threads wait


@dataclass(frozen=True)
class Case:
    arch: str
    target: float
    mask: str = "uniform"
    width: int = 64
    layers: int = 2
    batch: int = 2048
    precision: str = "auto"
    style: str = "loop"

    @property
    def label(self) -> str:
        work = "all 36 states scored" if self.style == "predict" else self.mask
        size = f", width {self.width}" + f", {self.layers} layers" * (self.arch == "transformer")
        notes = size * (self.width != 64) + f", batch {self.batch}" * (self.batch != 2048)
        return f"{self.arch}, {work}{notes}" + ", no bfloat16" * (self.precision == "float32")

    @property
    def cost(self) -> int:
        return 4 if self.width > 64 else 1


VARIANTS = ({"width": 128, "layers": 4}, {"batch": 512}, {"batch": 8192}, {"mask": "trace"})
CASES = [
    Case("transformer", 5),
    Case("transformer", 3, "complete"),
    Case("set", 4),
    Case("linear", 1),
    Case("transformer", 5, style="predict"),
    Case("transformer", 3, precision="float32"),
    Case("transformer", 1.5, "complete", precision="float32"),
    *(Case(arch, 1.5, **variant) for arch in ("transformer", "set") for variant in VARIANTS),
]


def stock(case: Case, style: str) -> float:
    steps = STOCK_STEPS[case.arch] * 2048 // case.batch // case.cost
    steps = {"predict": 4 * steps, "lightning": min(steps, 30)}.get(style, steps)
    mask = "complete" if case.mask == "complete" else "uniform"  # its cost does not depend on which heroes are hidden
    size = f"--mask {mask} --width {case.width} --layers {case.layers} --batch-size {case.batch} --steps {steps}"
    script = [sys.executable, str(Path(__file__).with_name("stock_stack.py")), style, case.arch, *size.split()]
    return json.loads(subprocess.check_output(script, env=STOCK_ENVIRONMENT, stderr=subprocess.PIPE))["matches_per_s"]


def ours(case: Case) -> float:
    from dota_draft import api
    from dota_draft.store.client import open_store

    scoring = case.style == "predict"
    matches = MATCHES[case.arch] * (3 if scoring else 1) // case.cost
    words = f"arch={case.arch} mask={case.mask} batch_size={case.batch} precision={case.precision} snapshot=simulated"
    words += f" simulation.matches={matches} epochs={1 if scoring else 3}"
    words += f" arch.width={case.width}" * (case.arch != "linear")
    words += f" arch.layers={case.layers}" * (case.arch == "transformer")
    run = api.train(*words.split(), retrain=True)
    if scoring:
        return run.metrics["scoring/boards_per_s"]
    return statistics.harmonic_mean(
        [rate for epoch, rate in open_store().curve(run.id, "train/matches_per_s") if epoch > 1]
    )


def seconds_to_first_line(command: list[str]) -> float:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        if not process.stdout.readline():
            raise RuntimeError(f"{command} printed nothing")
        seconds = time.perf_counter() - started
        process.kill()
    return seconds


def time_start_up(folder: str) -> None:
    import typer.main

    from dota_draft.cli import app
    from dota_draft.store.finding import local_models

    model, boards = str(local_models()[0]), Path(folder) / "boards.csv"
    boards.write_text("radiant_team,dire_team\n1,2\n")
    helps = [["--help"], *([verb, "--help"] for verb in typer.main.get_command(app).commands)]
    rows = [[" ".join(w), f"{statistics.median(seconds_to_first_line(CLI + w) for _ in range(3)):.2f}"] for w in helps]
    for words in (
        ["snapshots"],
        ["advise", "--model", model],
        ["predict", str(boards), "--model", model],
        ["evaluate", model],
        ["train", "arch=linear"],
        ["ablate", "masking"],
    ):
        rows.append([words[0], f"{seconds_to_first_line(CLI + words):.2f}"])
    rows.append(["(import torch)", f"{seconds_to_first_line([sys.executable, '-c', 'import torch; print()']):.2f}"])
    print_table("Seconds to the first line of output", ["command", "seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="time only the cases whose label holds this text")
    args, rows = parser.parse_args(), []
    own_this_process()  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DOTA_DRAFT_HOME"] = folder
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        for case in (case for case in CASES if args.only in case.label):
            turns = [(stock(case, case.style), ours(case)) for _ in range(args.rounds)]
            theirs, our = map(statistics.median, zip(*turns, strict=True))
            plain = case in (CASES[0], CASES[2], CASES[3])
            lightning = f"{our / stock(case, 'lightning'):.1f}×" if plain else ""
            ratio = f"{our / theirs:.1f}×"
            rows.append([case.label, case.style, f"{theirs:,.0f}", f"{our:,.0f}", ratio, f"{case.target}×", lightning])
            note(f"{case.label}: {ratio}")
        header = ["work", "baseline", "stock", "ours", "ratio", "target", "against lightning"]
        print_table("Matches (or boards) a second", header, rows, text_columns=2)
        if not args.only:
            time_start_up(folder)


if __name__ == "__main__":
    main()
