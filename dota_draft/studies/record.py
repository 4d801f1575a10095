"""What a study's parent run stores. With the runs that it names, it is all that a report needs."""

import hashlib
import json
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from mlflow.artifacts import download_artifacts
from mlflow.entities import Run
from pydantic import BaseModel

from dota_draft.data.snapshot import SIMULATED, Snapshot
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import StateLosses
from dota_draft.studies.definition import Ablation, Scalar, Search
from dota_draft.studies.measures import Scores
from dota_draft.tracking.run import ActiveRun, close_dead_runs, tracked_run
from dota_draft.tracking.store import Store

RECORD_ARTIFACT = "study.json"
PARENT_TAG = "mlflow.parentRunId"


class StudyArm(BaseModel):
    name: str
    levels: dict[str, str]  # its place in the grid; empty for a named arm
    overrides: list[str]
    snapshot: str
    snapshot_hash: str
    tuned: bool = False  # its recipe is a search's winner


class Cell(BaseModel):
    arm: str
    seed: int
    key: str
    run_id: str | None = None  # once finished. The run may be nested under another study, or under none
    error: str | None = None


class Trial(BaseModel):
    number: int
    params: dict[str, Scalar]
    state: Literal["complete", "pruned", "failed"]
    value: float | None  # the objective, if complete
    random: bool  # drawn at start-up, not by TPE
    seconds: float
    run_id: str | None
    reason: str | None


class Record(BaseModel):
    format: Literal[1] = 1
    command: str
    snapshots: dict[str, str]  # labels by name


class AblationRecord(Record):
    kind: Literal["ablation"] = "ablation"
    definition: Ablation
    arms: list[StudyArm]
    cells: list[Cell]


class SearchRecord(Record):
    kind: Literal["search"] = "search"
    definition: Search
    overrides: list[str]  # of every trial
    trials: list[Trial] = []


def repeat_command(verb: str, words: Sequence[str], snapshots: Mapping[str, Snapshot]) -> str:
    """It names the default snapshot, since a newer one would take its place."""
    only, *others = snapshots.values()
    named = others or any(word.startswith("snapshot=") for word in words)
    pinned = [] if named else [f"snapshot={SIMULATED if only.manifest.simulation else only.manifest.name}"]
    return shlex.join(["dota-draft", verb, *words, *pinned])


def save_record(parent: ActiveRun, record: Record) -> None:
    parent.log_json(RECORD_ARTIFACT, record.model_dump(mode="json"))


def read_scores(store: Store, run: Run) -> Scores:
    """By the artifacts' address: asking by run id reads the whole run twice more for each file."""
    with tempfile.TemporaryDirectory() as scratch:
        address, server = f"{run.info.artifact_uri}/val", store.client.tracking_uri
        folder = Path(download_artifacts(address, dst_path=scratch, tracking_uri=server))
        try:
            losses, advice = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("losses", "advice"))
        except (OSError, ValueError):
            raise UserError(
                f"Run {run.info.run_id[:8]} has damaged val/ records. Delete it, and train again."
            ) from None
    return Scores(StateLosses(**losses), advice)


@contextmanager
def parent_run(store: Store, record: AblationRecord | SearchRecord, identity: Any) -> Iterator[ActiveRun]:
    """The same name and `identity` carry on in the same run, one process at a time."""
    name, snapshots = record.definition.name, ",".join(record.snapshots)
    key = hashlib.sha256(json.dumps([record.kind, name, identity], sort_keys=True).encode()).hexdigest()[:32]
    tags: Mapping[str, str] = {"kind": record.kind, "study": name, "snapshots": snapshots, "command": record.command}
    close_dead_runs(store)
    with store.waiting_for(key, f"running '{name}'"):
        earlier = store.runs_of(key)
        resume = earlier[0].info.run_id if earlier else None
        with tracked_run(store, key, f"{name} @{snapshots}"[:200], {}, tags, resume) as parent:
            yield parent
