"""The CPU time of every verb, on made-up matches: at a usual size, and at ten times that.

Each size is one sitting in a new home, with a fresh process for each command. Models are small, so that what is timed
is the verb and not the training. Matches are collected from the tests' stand-in for OpenDota, on loopback. Their
winners are random, so `update` trains and judges its model, and usually stops before the refit.
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import typer.main
from homes import CHECKOUT, CLI, Home, cpu_seconds

from dota_draft.cli import app
from dota_draft.terminal import note, print_table

sys.path.insert(0, str(CHECKOUT / "tests" / "support"))

from opendota_server import START, Server, make_world

USUAL_MATCHES, HOURS = 50_000, 200
LATER_IDS = 50_000_000  # so that the matches are new to the starter model, and `update` trains on them
SMALL = "arch=linear snapshot=own epochs=1 workers=1"
SITTING = f"""
--help
simulate own.csv --matches {{matches}}
ingest own.csv --name own
snapshots
snapshots own
collect --matches {{matches}} --base-url {{url}}
snapshot --name collected
train {SMALL}
evaluate {{model}}
predict boards.csv --model {{model}}
pin {{model}}
advise --enemy necro
counters necro
pool cm
serve --port 0
export {{model}}
pin --clear
ablate mask_distribution {SMALL} mask=uniform,complete seeds=2 name=masks
report masks
export masks
import masks.study.json.gz --name theirs
rerun theirs workers=1
sweep rates.yaml {SMALL}
confirm rates seeds=2 workers=1
runs
studies
ui --port 0
delete masks --dry-run
delete masks --yes
update --matches {{matches}} --base-url {{url}}
""".strip().splitlines()
SEARCH = "{trials: 2, space: {lr: {low: 0.001, high: 0.1, log: true}}}"


def seconds_to_serve(home: Home, words: str) -> float:
    """Until it prints its address, and has been stopped."""
    started = cpu_seconds()
    with home.start([*CLI, *shlex.split(words)]) as server:
        if not any(line.startswith("Open http") for line in server.stdout):
            raise RuntimeError(f"{words} failed:\n{server.stderr.read()}")
        server.terminate()
    return cpu_seconds() - started


def sitting(home: Home, matches: int) -> Iterator[float]:
    (home.folder / "rates.yaml").write_text(SEARCH)
    world = make_world(2 * matches, HOURS).with_columns(pl.col("match_id") + LATER_IDS)  # three fifths are ranked
    with Server(world, START + HOURS * 3600, time.time, per_minute=10**9, per_day=10**9) as opendota:
        model = None
        for line in SITTING:
            if line.startswith("predict"):
                teams = pl.read_csv(home.folder / "own.csv", columns=["radiant_team", "dire_team"])
                teams.write_csv(home.folder / "boards.csv")
            model = model or next(home.folder.glob("mlruns/models/*.safetensors"), None)
            words = line.format(matches=matches, url=opendota.url, model=model and model.stem)
            yield seconds_to_serve(home, words) if "--port" in words else home.seconds(words)
    if not any(home.folder.glob("data/snapshots/update-*")):
        note("`update` found no new matches, so its time includes no training.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matches", type=int, nargs="*", default=[USUAL_MATCHES, 10 * USUAL_MATCHES])
    sizes, rows = parser.parse_args().matches, [[line.replace(f" {SMALL}", "")] for line in SITTING]
    if untimed := typer.main.get_command(app).commands.keys() - {line.split()[0] for line in SITTING}:
        raise SystemExit(f"Add these verbs to SITTING: {', '.join(sorted(untimed))}")
    os.environ.pop("OPENDOTA_API_KEY", None)
    for matches in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for row, seconds in zip(rows, sitting(Home(Path(folder), by_cpu=True), matches), strict=True):
                note(f"{matches:,} matches, {row[0]}: {seconds:.1f} s")
                row.append(f"{seconds:.1f}")
    print_table("CPU seconds, on SIMULATED matches", ["command", *(f"{matches:,} matches" for matches in sizes)], rows)


if __name__ == "__main__":
    main()
