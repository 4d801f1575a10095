"""Kill ingest, train, ablate and sweep at random moments, repeat them, and compare with unbroken commands.

    python benchmarks/kill_drill.py --kills 50

Each fault is SIGINT, SIGTERM or SIGKILL. With --disk it is instead that folder's file system filling up, so name only
a small one made for the purpose. The matches are simulated. Commands are forked from a process that has imported the
libraries, so faults land in the commands' own work, at moments drawn in CPU time.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

SMALL = "snapshot=drill batch_size=256 diagnostics.min_games=2 diagnostics.min_candidates=5"
TRIALS = 6
COMMANDS = {
    "ingest": "ingest {matches} --name drill",
    "train": f"train arch=set arch.dropout=0.1 target=teacher epochs=40 {SMALL}",
    "ablate": f"ablate masking seeds=1 arch=linear epochs=30 measures=scored {SMALL}",
    "sweep": f"sweep schedule trials={TRIALS} startup=3 arch=linear epochs=20 {SMALL}",
}
PRELOADED = [
    "launch",
    "cli",
    "training.fit",
    "studies.search.running",
    "studies.report.writing",
    "ingest.intake",
    "run",
]
FAULTS_A_ROUND = 4  # of each command
context = multiprocessing.get_context("forkserver")


def write_matches(path: Path) -> None:
    import polars as pl

    from dota_draft.data.simulator import Simulation, simulate

    matches = simulate(Simulation(4000))
    columns = {"match_id": matches.match_id, "start_time": matches.start_time, "radiant_win": matches.radiant_win}
    pl.DataFrame(columns | {"radiant_team": matches.heroes[:, :5], "dire_team": matches.heroes[:, 5:]}).write_ndjson(
        path
    )


def command(words: list[str], home: Path, log: Path) -> None:
    from dota_draft import cli
    from dota_draft.training import fit

    fit.CHECKPOINT_SECONDS = 0.1  # these runs are too short for the usual interval
    os.environ["DOTA_DRAFT_HOME"] = tempfile.tempdir = str(home)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    sys.argv = ["dota-draft", *words]
    cli.main()


def run(
    words: list[str], home: Path, log: Path, moment: float, fault: Callable[[int], None]
) -> tuple[int, float, str | None]:
    """The exit status, the CPU seconds used before the fault or the end, and what was printed before the fault."""
    log.write_text("")
    (process := context.Process(target=command, args=(words, home, log))).start()
    used, printed = 0.0, None
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        watched = psutil.Process(process.pid)
        while process.is_alive() and (used := sum(watched.cpu_times()[:2])) < moment:
            time.sleep(0.005 + random.random() / 100)
        if process.is_alive():
            fault(watched.pid)
            printed = log.read_text()
    process.join(600)
    if process.exitcode is None:
        process.kill()
        raise SystemExit(f"'{words[0]}' hung:\n{log.read_text()}")
    return process.exitcode, used, printed


def rows(database: Path, query: str) -> list[Any]:
    with closing(sqlite3.connect(database)) as opened:
        return opened.execute(query).fetchall()


def check_finished_runs_are_whole(home: Path) -> None:
    query = """SELECT run_uuid FROM runs JOIN tags USING (run_uuid) WHERE status = 'FINISHED' AND value = 'train'"""
    for (run_id,) in rows(store, query) if (store := home / "mlruns/mlflow.db").exists() else []:
        for file in ("model.json", "val/losses.json", "val/advice.json"):
            json.loads((home / "mlruns/artifacts" / run_id / "artifacts" / file).read_bytes())
        assert (home / f"mlruns/models/{run_id}.safetensors").exists()


def results(home: Path) -> dict[str, Any]:
    """Read from the stores' own tables, not through the code under test."""
    store, search = home / "mlruns/mlflow.db", home / "mlruns/optuna.db"
    losses = """SELECT DISTINCT name, key, step, value FROM runs JOIN metrics USING (run_uuid)
        WHERE key LIKE '%log_loss%' OR key LIKE 'advice/%'"""
    trials = """SELECT number, state, value, param_name, param_value
        FROM trials LEFT JOIN trial_values USING (trial_id) JOIN trial_params USING (trial_id)"""
    assert len(rows(search, "SELECT * FROM trials")) == TRIALS
    return {
        "snapshot": json.loads((home / "data/snapshots/drill/snapshot.json").read_bytes())["hash"],
        "runs": sorted(rows(store, "SELECT name, status FROM runs")),
        "metrics": sorted(rows(store, losses)),
        "trials": sorted(rows(search, trials)),
        "checkpoints": [path.name for path in home.glob("mlruns/checkpoints/*.ckpt")],
        "reports": sorted(str(path.relative_to(home)) for path in home.glob("reports/*/[!.]*")),
    }


def drill(kills: int, disk: Path | None, seed: int, scratch: Path) -> None:
    rng, log, home, landed = random.Random(seed), scratch / "log", (disk or scratch) / "home", Counter[str]()
    (maker := context.Process(target=write_matches, args=(scratch / "matches.jsonl",))).start()
    maker.join()
    commands = {verb: text.format(matches=scratch / "matches.jsonl").split() for verb, text in COMMANDS.items()}

    def unbroken(verb: str) -> float:
        status, seconds, _ = run(commands[verb], home, log, float("inf"), print)
        assert status == 0, log.read_text()
        return seconds

    def strike(pid: int) -> None:
        if not disk:
            os.kill(pid, signal.Signals[kind])
            return
        with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(1 << 20))

    home.mkdir()
    seconds = {verb: unbroken(verb) for verb in commands}
    expected = results(home)
    print("Unbroken, in CPU seconds:", {verb: round(used, 1) for verb, used in seconds.items()}, flush=True)
    while landed.total() < kills:
        shutil.rmtree(home)
        home.mkdir()
        for verb, words in commands.items():
            for _ in range(min(FAULTS_A_ROUND, -(-kills // len(commands)))):
                kind = "full disk" if disk else rng.choice(["SIGINT", "SIGTERM", "SIGKILL"])
                moment = rng.uniform(0.02, 0.7 * seconds[verb])
                status, used, printed = run(words, home, log, moment, strike)
                if disk:
                    (disk / "ballast").unlink(missing_ok=True)
                output = log.read_text()
                struck_early = printed is not None and len(printed.splitlines()) + 1 < len(output.splitlines())
                check_finished_runs_are_whole(home)
                if status == 0 or "runs in MLflow" in output:  # it got to its end first
                    assert disk or status or not struck_early, f"'{verb}' ignored {kind}:\n{output}"
                    break
                landed[f"{verb} {kind}"] += 1
                last = (output.splitlines() or [""])[-1][:150]
                print(f"{verb}: {kind} at {used:.2f} s, status {status}: {last}", flush=True)
                if "Traceback" in output:
                    print(output)
            else:
                unbroken(verb)
        found = results(home)
        for part, value in expected.items():
            assert found[part] == value, f"The {part} differ: {sorted(set(found[part]) ^ set(value))[:10]}"
    print(f"After {landed.total()} faults, the results equal the unbroken ones: {dict(sorted(landed.items()))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="at least this many faults")
    parser.add_argument("--disk", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    for variable in ("MLFLOW_TRACKING_URI", "DOTA_DRAFT_OPTUNA_STORAGE"):
        os.environ.pop(variable, None)
    context.set_forkserver_preload([f"dota_draft.{module}" for module in PRELOADED])
    with tempfile.TemporaryDirectory() as folder:
        drill(options.kills, options.disk, options.seed, Path(folder))
