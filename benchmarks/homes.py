"""Homes for timing whole commands in, and the timing itself."""

import os
import resource
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1].resolve()
CLI = ["-m", "dota_draft.cli"]
RUNS_OF_STUDY = 10
STUDY = "ablate masking snapshot=public seeds=2 epochs=1"  # makes that many runs


def cpu_seconds() -> float:
    """Of the child processes that have ended."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


@dataclass(frozen=True)
class Home:
    folder: Path
    code: Path = CHECKOUT  # the checkout whose commands run here
    by_cpu: bool = False  # whether `seconds` counts CPU time, and not the time that a user waits

    def start(self, arguments: list[str], **variables: str) -> subprocess.Popen:
        environment = {**os.environ, "PYTHONPATH": str(self.code), "DOTA_DRAFT_HOME": str(self.folder), **variables}
        environment.pop("MLFLOW_TRACKING_URI", None)
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([sys.executable, *arguments], cwd=self.folder, env=environment, **piped)

    def python(self, *arguments: str, **variables: str) -> str:
        """What a fresh process prints."""
        return output_of(self.start(list(arguments), **variables))

    def seconds(self, words: str) -> float:
        """Of `dota-draft WORDS`, in a fresh process."""
        clock = cpu_seconds if self.by_cpu else time.perf_counter
        started = clock()
        self.python(*CLI, *shlex.split(words))
        return clock() - started

    def metric(self, key: str) -> list[float]:
        """Every value of a metric, in every run."""
        with closing(sqlite3.connect(self.folder / "mlruns" / "mlflow.db")) as store:
            return [value for (value,) in store.execute("SELECT value FROM metrics WHERE key = ?", [key])]

    def copy(self, name: str) -> "Home":
        """Beside this one, in place of any of that name. Links to snapshots stay links."""
        shutil.rmtree(folder := self.folder.with_name(name), ignore_errors=True)
        shutil.copytree(self.folder, folder, symlinks=True)
        copy = Home(folder, self.code, self.by_cpu)
        copy.python(*CLI, "runs")  # the first command in a moved home rewrites its addresses
        return copy


def output_of(process: subprocess.Popen) -> str:
    output, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{process.args} failed:\n{errors[-3000:]}")
    return output


def crowd(home: Home, runs: int) -> None:
    """Copy the one study in the home, with its runs and their models, until it holds that many runs.

    Each copy has its own ids, keys and name, and is a day older. Curves and measurements' files are left out.
    """
    with closing(sqlite3.connect(home.folder / "mlruns" / "mlflow.db")) as store, store:
        store.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        store.row_factory = sqlite3.Row
        tables = ("runs", "params", "tags", "latest_metrics")
        originals = {table: list(map(dict, store.execute(f"SELECT * FROM {table}"))) for table in tables}
        views = store.execute("SELECT key, value, experiment_id FROM experiment_tags WHERE key LIKE '%ViewState%'")
        views = views.fetchall()  # a study saves one for MLflow's pages
        for number in range(1, runs // RUNS_OF_STUDY):
            for key, value, experiment in views:
                insert = "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
                store.execute(insert, (f"{key}_{number}", value, experiment))
            new_ids = {run["run_uuid"]: uuid.uuid4().hex for run in originals["runs"]}
            for table, rows in originals.items():
                insert = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES ({', '.join('?' * len(rows[0]))})"
                store.executemany(insert, ([*_copied_row(table, row, new_ids, number).values()] for row in rows))
            _copy_files(home.folder / "mlruns", new_ids)


def _copied_row(table: str, row: dict, new_ids: dict[str, str], number: int) -> dict:
    old = row["run_uuid"]
    row = row | {"run_uuid": new_ids[old]}
    if table == "runs":
        row["artifact_uri"] = row["artifact_uri"].replace(old, new_ids[old])
        row["start_time"] -= number * 86_400_000
    elif table == "tags" and row["key"] in ("key", "study"):
        row["value"] += f"_{number}"
    elif table == "tags":
        row["value"] = new_ids.get(row["value"], row["value"])  # a parent's
    return row


def _copy_files(mlruns: Path, new_ids: dict[str, str]) -> None:
    for old, new in new_ids.items():
        if (model := mlruns / "models" / f"{old}.safetensors").exists():
            model.with_stem(new).hardlink_to(model)
        if (record := mlruns / "artifacts" / old / "artifacts" / "study.json").exists():
            text = record.read_text(encoding="utf-8")
            for each in new_ids.items():
                text = text.replace(*each)
            (folder := mlruns / "artifacts" / new / "artifacts").mkdir(parents=True)
            (folder / record.name).write_text(text, encoding="utf-8")
