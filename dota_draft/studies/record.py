"""What a study's parent run stores. With the runs that it names, it is all that a report needs."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, Field

from dota_draft.data.snapshot import SIMULATED
from dota_draft.evaluation.measures import Measure, find_measure
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.runs.cell import Cell
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import EvalSet
from dota_draft.store.client import Store
from dota_draft.store.lifecycle import ActiveRun, close_dead_runs, tracked_run
from dota_draft.store.selecting import STUDY_FILE
from dota_draft.studies.definition import AUTO, Ablation, Scalar, Search
from dota_draft.words import command, key_of

RECORD_FORMAT = 3
WINNER, UNTUNED = "winner", "untuned"  # the arms of a confirmation
Stop = Literal["decided", "minutes", "match noise", "most seeds"]


class Arm(BaseModel):
    name: str
    levels: dict[str, str]  # its place in the grid; empty for a named arm
    overrides: list[str]
    snapshot: str  # the one that it is judged on
    snapshot_hash: str
    tuned: bool = False  # its recipe is a search's winner
    diagnostics: Diagnostics


class CellRecord(BaseModel, validate_by_name=True, serialize_by_alias=True):
    arm: str
    seed: int
    key: str
    eval_set: EvalSet = Field(validation_alias="exam", serialization_alias="exam")
    sample: str | None = None  # a hash of which matches it trains on. None for plain runs, and in older records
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


class StudyRecord(BaseModel):
    format: int = Field(default=RECORD_FORMAT, le=RECORD_FORMAT)
    command: str
    snapshots: dict[str, str]  # the label of each snapshot that judges, by its name


class AblationRecord(StudyRecord):
    kind: Literal["ablation"] = "ablation"
    definition: Ablation
    arms: list[Arm]
    cells: list[CellRecord]
    seconds: float = 0.0  # spent running cells. Under `seeds=auto`, over every repeat of the command
    stopped: Stop | None = None  # why `seeds=auto` added no more. None while it goes on, and after a failure

    @property
    def seeds_by_arm(self) -> dict[str, int]:
        """How many each arm was given, finished or not."""
        return Counter(arm for arm, _ in dict.fromkeys((cell.arm, cell.seed) for cell in self.cells))

    @property
    def size(self) -> str:
        """For example `4 arms × 2 to 5 seeds × 5 folds`."""
        fewest, most = min(self.seeds_by_arm.values()), max(self.seeds_by_arm.values())
        seeds = f"{fewest} to {most}" if fewest < most else most
        folds = f" × {self.definition.folds} folds" if self.definition.folds else ""
        return f"{len(self.arms)} arms × {seeds} seeds{folds}"


class SearchRecord(StudyRecord):
    kind: Literal["search"] = "search"
    definition: Search
    overrides: list[str]  # of every trial
    arm: str = ""  # what is tuned, such as `set uniform`
    trials: list[Trial] = []
    held_out_matches: int | None = None
    higher_is_better: bool | None = None  # of a user's objective, as measured with its first trial

    @property
    def objective(self) -> Measure:
        return find_measure(self.definition.objective).directed(self.higher_is_better)

    @property
    def winner(self) -> Trial | None:
        """The best complete trial."""
        complete, badness = [trial for trial in self.trials if trial.value is not None], self.objective.badness
        return min(complete, key=lambda trial: badness * (trial.value or 0), default=None)


def confirmed_search(made_by: str) -> str | None:
    """If `made_by` is a `confirm` command, the id prefix of the search that it confirms."""
    found = re.match(r"dota-draft confirm (\w+)", made_by)
    return found[1] if found else None


def repeat_command(verb: str, study: str | Mapping[str, Any], words: Sequence[str], cells: Sequence[Cell]) -> str:
    """The command that repeats a study. It names the snapshot, since the default changes when a newer one is made."""
    if not isinstance(study, str):
        return f"dota_draft.api.{verb}, with the same arguments"
    only, *others = {cell.snapshot.manifest.name: cell.snapshot.manifest for cell in cells}.values()
    named = others or "snapshot" in map(key_of, words)
    pinned = [] if named else [f"snapshot={SIMULATED if only.simulation else only.name}"]
    return command(verb, [study, *words, *pinned])


def save_record(parent: ActiveRun, record: StudyRecord) -> None:
    parent.store.write_json(parent.id, STUDY_FILE, record.model_dump(mode="json"))


def parent_key(record: AblationRecord | SearchRecord, identity: Any) -> str:
    return digest(record.kind, record.definition.name, identity)


def _parent_name(store: Store, record: AblationRecord | SearchRecord, key: str, words: Sequence[str]) -> str:
    """For example `STUDY masking epochs=8 @public`, with a number if another study has that name."""
    # Seeds, trials and minutes may grow within one study.
    unnamed = ("name", "snapshot", "seeds", "trials", "minutes")
    settings = [word for word in words if key_of(word) not in unnamed or word == f"seeds={AUTO}"]
    mark = "SEARCH" if isinstance(record, SearchRecord) else "STUDY"
    name = " ".join([mark, record.definition.name, *settings])[:150] + f" @{','.join(record.snapshots)}"[:80]
    taken = {run.name for run in store.runs(kind=record.kind) if run.key != key}
    numbered = (f"{name} #{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


@contextmanager
def parent_run(
    store: Store, record: AblationRecord | SearchRecord, identity: Any, words: Sequence[str]
) -> Iterator[ActiveRun]:
    """Open the study's parent run, for one process at a time. The same name and `identity` continue an earlier one.

    `words` go into the name of a new one.
    """
    name, snapshots, key = record.definition.name, ",".join(record.snapshots), parent_key(record, identity)
    tags: Mapping[str, str] = {"kind": record.kind, "study": name, "snapshots": snapshots, "command": record.command}
    close_dead_runs(store)
    with store.waiting_for(key, f"running '{name}'"):
        earlier = store.runs(key=key)
        resume = earlier[0].id if earlier else None
        with tracked_run(store, key, _parent_name(store, record, key, words), {}, tags, resume) as parent:
            yield parent
