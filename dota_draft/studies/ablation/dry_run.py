"""`ablate --dry-run`: a study's cells, which of them are stored, and how long the rest would take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import torch

from dota_draft.caller import changed_environment, torch_threads
from dota_draft.data.simulator import Simulation, meant_snapshot
from dota_draft.data.snapshot import SIMULATED, Snapshot, snapshot_names
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.settings import Workers
from dota_draft.runs.workers.spread import Here, open_engine
from dota_draft.store.client import open_store
from dota_draft.store.paths import has_store, teacher_file
from dota_draft.studies.ablation.planning import plan
from dota_draft.studies.ablation.running import unfinished_jobs
from dota_draft.studies.record import AblationRecord
from dota_draft.studies.wording import duration
from dota_draft.terminal import note, print_table
from dota_draft.training.device import choose_device

STORED, TO_MEASURE, TO_TRAIN = "stored", "to measure", "to train"
_COLUMNS = texts("arm") | counts("seed", "fold") | texts("state", "run_id") | numbers("seconds")


@dataclass(frozen=True)
class DryRun:
    """What an ablation would do. `print()` shows it as `ablate --dry-run` does."""

    record: AblationRecord
    # a row for each `arm`, `seed` and `fold`, with its `state` (stored, to measure or to train), its `run_id` if it is
    # stored, and its likely `seconds`
    cells: pl.DataFrame
    workers: int  # how many runs would train at once

    @property
    def seconds(self) -> float:
        """The likely time from start to end, with the workers side by side."""
        each = self.cells["seconds"].to_list()
        return max(sum(each) / self.workers, *each)

    def print(self) -> None:
        states, rows = (STORED, TO_MEASURE, TO_TRAIN), []
        for (arm,), cells in self.cells.group_by("arm", maintain_order=True):
            seeds = [cells.filter(state=state)["seed"].unique(maintain_order=True).to_list() for state in states]
            rows.append([arm, *(" ".join(map(str, each)) for each in seeds), duration(sum(cells["seconds"]))])
        title = f"{self.record.definition.name}: {self.record.size}, on {', '.join(self.record.snapshots.values())}"
        print_table(title, ["Arm", "Seeds stored", "To measure", "To train", "Likely time"], rows, text_columns=4)
        stored, to_measure, to_train = (len(self.cells.filter(state=state)) for state in states)
        lacking = f" ({to_measure} lack a measure)" if to_measure else ""
        print(f"\n{stored + to_measure} of {len(self.cells)} cells are stored{lacking}, and {to_train} would train.")
        if self.seconds:
            print(f"That would take about {duration(self.seconds)} with {self.workers} worker(s), before the report.")
        if self.record.definition.sequential:
            print("This is the first round of seeds=auto. Later rounds depend on its results.")


class _PlannerThatStoresNothing(Planner):
    def snapshot(self, name: str | None, simulation: Simulation | None = None) -> Snapshot:
        """A simulation that is not in the home yet is made in a temporary one. Its arrays stay mapped."""
        simulation = simulation or Simulation()
        if meant_snapshot(name, simulation) != SIMULATED or simulation.name in snapshot_names():
            return super().snapshot(name, simulation)
        if simulation.name in self.snapshots:
            return self.snapshots[simulation.name]
        with TemporaryDirectory(ignore_cleanup_errors=True) as home, changed_environment({"DOTA_DRAFT_HOME": home}):
            return super().snapshot(SIMULATED, simulation)


def _likely_seconds(record: AblationRecord, jobs: Sequence[Job], device: torch.device | None) -> dict[int, float]:
    """Estimated seconds by job number. Each arm is timed once, and a teacher counts only for its first cell."""
    from dota_draft.runs.timing import run_seconds, teaching_seconds  # Lightning is slow to import

    seconds, by_arm, teachers = {}, dict[str, tuple[float, float]](), set[str]()
    for job in jobs:
        cell, arm = job.cell, job.tags["arm"]
        where = device if device and cell.device_type == "cuda" else choose_device(cell.config.device)
        if arm not in by_arm:
            note(f"Timing a few steps of {arm}")
            by_arm[arm] = run_seconds(job, where)
        training, seconds[job.number] = by_arm[arm]
        if not record.cells[job.number].run_id:
            seconds[job.number] += training
            if cell.target_key not in teachers and not teacher_file(cell.target_key).exists():
                seconds[job.number] += teaching_seconds(cell, where)
            teachers.add(cell.target_key)
    return seconds


def dry_run(given: str | Mapping[str, Any], words: Sequence[str], workers: Workers) -> DryRun:
    with open_engine(workers, side_by_side=True) as engine:
        planned = plan(given, words, _PlannerThatStoresNothing(engine.hardware))
        record = planned.record
        unfinished = unfinished_jobs(open_store(), record, planned.jobs) if has_store() else planned.jobs
        if unfinished and not isinstance(engine, Here):
            engine.begin(unfinished[0])  # this fixes the number of workers, and starts none
    with torch_threads(workers.threads or 1):
        # This machine may lack the device that a cluster's workers have.
        seconds = _likely_seconds(record, unfinished, choose_device("auto") if workers.ray else None)
    rows = []
    for job, cell in zip(planned.jobs, record.cells, strict=True):
        state = TO_TRAIN if not cell.run_id else TO_MEASURE if job.number in seconds else STORED
        fold = job.cell.config.selection.fold
        rows.append((cell.arm, cell.seed, fold, state, cell.run_id, seconds.get(job.number, 0.0)))
    return DryRun(record, frame_of(rows, _COLUMNS), max(engine.count, 1))
