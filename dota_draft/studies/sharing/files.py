"""`dota-draft export STUDY` and `dota-draft import FILE`.

The file is gzipped JSON with no models, so nothing in it is run or unpacked. It may be a stranger's: whatever names a
file or reaches a query is held to a pattern here.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, StringConstraints, ValidationError, model_validator

from dota_draft.errors import UserError
from dota_draft.home import write_output
from dota_draft.store.client import Store, StoreFailed, ValueRefused, open_store
from dota_draft.store.lifecycle import ActiveRun, require_store
from dota_draft.store.record import COLUMN_TAG, FORMAT, FORMAT_TAG, MEASUREMENT_TAG, PARENT_TAG, RunRecord
from dota_draft.store.selecting import PLAIN_RUNS, find_study, members, studies_in
from dota_draft.studies.definition import MAX_RUNS, validated
from dota_draft.studies.loading import load_study, read_record
from dota_draft.studies.record import AblationRecord, SearchRecord, parent_run, save_record
from dota_draft.studies.report.contents import all_frames, as_plain_data
from dota_draft.terminal import printable
from dota_draft.upgrades import upgraded_run, upgraded_study
from dota_draft.words import section_of

_SUFFIX = ".study.json.gz"
MAX_BYTES = 200_000_000  # unzipped
MAX_ARMS = 500
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
_JSON_PATH = rf"({_NAME}/){{0,6}}{_NAME}\.json"
# The tags that a report reads. Others name the sender's machine and folders, or would make the run look local.
_SHARED_TAGS = (
    *(FORMAT_TAG, "snapshot_hash", "snapshot_label", "simulated", "mask_source", "chosen_on", "test_split_read"),
    *("trainer_version", "code_version", "git_commit", "package_commit", "arm", "trial", "device"),
)

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Key = Annotated[str, StringConstraints(min_length=1, max_length=250)]
Text = Annotated[str, StringConstraints(max_length=6000)]
JsonPath = Annotated[str, StringConstraints(pattern=f"^{_JSON_PATH}$", max_length=250)]
Points = list[tuple[Annotated[int, Field(ge=0, lt=2**31)], float]]  # steps and values


class SharedRun(BaseModel, ser_json_inf_nan="constants"):
    name: Key
    status: Literal["FINISHED", "FAILED", "KILLED"]
    params: Annotated[dict[Key, Text], Field(max_length=1000)]
    tags: Annotated[dict[Key, Text], Field(max_length=1000)]
    metrics: Annotated[dict[Key, Annotated[Points, Field(max_length=100_000)]], Field(max_length=10_000)]
    records: Annotated[dict[JsonPath, JsonValue], Field(max_length=1000)]  # its measurements


class StudyFile(BaseModel):
    format: Literal[1, 2] = 2
    id: RunId  # of its parent run, in the store that made it
    finished: bool
    record: Annotated[AblationRecord | SearchRecord, Field(discriminator="kind")]
    runs: Annotated[dict[RunId, SharedRun], Field(max_length=MAX_RUNS)]

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        def diagnostics_of(run_id: str) -> dict[str, str]:
            params = stored["runs"].get(run_id, {"params": {}})["params"]
            return {key.partition(".")[2]: text for key, text in params.items() if section_of(key) == "diagnostics"}

        with suppress(AttributeError, KeyError, StopIteration, TypeError):  # validation names what is amiss
            return stored | {"record": upgraded_study(stored["record"], diagnostics_of, read_json=lambda *_: None)}
        return stored

    def packed(self) -> bytes:
        contents = self.model_dump_json().encode()
        if len(contents) > MAX_BYTES:
            raise UserError(f"The study is over {MAX_BYTES:,} bytes, too many for one file. Zip its home.")
        return gzip.compress(contents, compresslevel=6, mtime=0)


def _check_record(record: AblationRecord | SearchRecord) -> None:
    names, runs = list(record.snapshots), record.trials if isinstance(record, SearchRecord) else record.cells
    if isinstance(record, AblationRecord):
        eval_sets = [cell.eval_set for cell in record.cells]
        names += [arm.snapshot for arm in record.arms]
        names += [name for eval_set in eval_sets for name in (eval_set.snapshot, eval_set.split)]
    if len(runs) > MAX_RUNS or len(getattr(record, "arms", ())) > MAX_ARMS:
        raise UserError(f"It has over {MAX_RUNS:,} runs or {MAX_ARMS} arms, too many for an exported study.")
    if bad := [name for name in names if not re.fullmatch(_NAME, name)]:  # a measurement's path is made of them
        raise UserError(f"{bad[0]!r:.80} cannot name a snapshot or a split.")


def _read_file(path: Path) -> StudyFile:
    remedy = "Ask for the file that `dota-draft export STUDY` writes."
    if not path.is_file():
        raise UserError(f"There is no file {path}. {remedy}")
    try:
        with gzip.open(path) as file:
            contents = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is damaged, or is not an exported study. {remedy}") from None
    if len(contents) > MAX_BYTES:
        raise UserError(f"{path} unzips to over {MAX_BYTES:,} bytes, too many for a study.")
    try:
        shared = StudyFile.model_validate_json(contents)
        _check_record(shared.record)
        return shared
    except UserError as error:
        raise UserError(f"{path}: {printable(str(error))[:300]}") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        if problem["loc"][-1:] == ("format",):
            raise UserError(f"{path} was exported by a newer dota-draft. Upgrade to read it.") from None
        where = ".".join(map(str, problem["loc"]))
        raise UserError(
            f"{path} is not an exported study ({where!r:.120}: {problem['msg']!r:.120}). {remedy}"
        ) from None


def _shared_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """A measurement's tag holds a time and a path, which must stay inside the run's own folder."""
    measured = {key: value for key, value in tags.items() if re.fullmatch(rf"{MEASUREMENT_TAG}\.\w+\.\w+", key)}
    sound = {key: value for key, value in measured.items() if re.fullmatch(rf"\d+ {_JSON_PATH}", value)}
    made_with = {key: value for key, value in tags.items() if re.fullmatch(rf"(version|{COLUMN_TAG})\.[\w-]+", key)}
    return {key: tags[key] for key in _SHARED_TAGS if key in tags} | made_with | sound


def _shared_run(store: Store, run: RunRecord, with_measurements: bool) -> SharedRun:
    metrics = {
        name: store.curve(run.id, name) if name in run.curves else [(0, last)] for name, last in run.metrics.items()
    }
    filed = run.measurements.values() if with_measurements else ()
    paths = {each.path for each in filed if re.fullmatch(_JSON_PATH, each.path)}
    return SharedRun(
        name=run.name[:250],
        status="KILLED" if run.status == "RUNNING" else run.status,
        params=run.params,
        tags=_shared_tags(run.tags),
        metrics=dict(sorted(metrics.items())),
        records={path: stored for path in sorted(paths) if (stored := store.read_json(run, path))},
    )


def export_study(name: str, output: str | Path) -> Path:
    """`output` is a file, or a folder for NAME.study.json.gz."""
    store = require_store()
    parent = find_study(store, name)
    all_frames(load_study(parent.id))  # takes whatever a report would measure on demand
    record, runs = read_record(store, parent), store.runs_by_id(sorted(members(store, parent)))
    with_measurements = isinstance(record, AblationRecord)  # a search's own record holds all that its report needs
    shared = {run_id: _shared_run(store, run, with_measurements) for run_id, run in runs.items()}
    contents = StudyFile(id=parent.id, finished=parent.finished, record=record, runs=shared).packed()
    return write_output(output, f"{record.definition.name}{_SUFFIX}", contents)


def _add_run(store: Store, parent_id: str, study: str, original_id: str, run: SharedRun) -> str:
    """Its kind and its key keep it from ever being reused as a cell, or listed as a model."""
    params, tags = upgraded_run(run.params, _shared_tags(run.tags), run.metrics)
    tags |= {"kind": "imported", "key": "imported", "study": study, "imported_from": original_id}
    run_id = store.new_run(run.name, tags | {PARENT_TAG: parent_id, FORMAT_TAG: FORMAT})
    store.log_points(run_id, [(name, *point) for name, points in run.metrics.items() for point in points], params)
    for path, measured in run.records.items():
        store.write_json(run_id, path, measured)
    store.end_run(run_id, run.status)
    return run_id


def _remove_runs(store: Store, parent_id: str) -> None:
    for run in store.runs(kind="imported"):
        if run.parent_id == parent_id:
            store.remove_run(run.id)


def _fill(store: Store, parent: ActiveRun, shared: StudyFile) -> None:
    """Store the study, then compute its whole report, which fails if the file is not what it claims to be."""
    record = shared.record
    parent.set_tags({"imported_from": shared.id})
    _remove_runs(store, parent.id)  # of an import that was cut short
    new_ids = {old: _add_run(store, parent.id, record.definition.name, old, run) for old, run in shared.runs.items()}
    for listed in record.trials if isinstance(record, SearchRecord) else record.cells:
        listed.run_id = new_ids.get(listed.run_id or "")  # never one of this store's own runs
    save_record(parent, record)
    all_frames(study := load_study(parent.id))
    as_plain_data(study)


def _add_study(store: Store, shared: StudyFile, file_hash: str) -> str:
    parent_id = None
    try:
        with parent_run(store, shared.record, ["imported_file", file_hash], ["(imported)"]) as parent:
            parent_id = parent.id
            _fill(store, parent, shared)
            parent.set_tags({"imported_file": file_hash})
    except Exception as error:
        if parent_id:
            with suppress(OSError, StoreFailed):  # the store may be full. Repeating the import clears up
                _remove_runs(store, parent_id)
                store.remove_run(parent_id)
        if isinstance(error, OSError | StoreFailed) and not isinstance(error, ValueRefused):
            raise
        raise UserError(f"The file does not hold a whole study ({error!r:.200}). Nothing was imported.") from None
    if not shared.finished:
        store.end_run(parent.id, "KILLED")
    return parent.id


def import_study(path: Path, name: str | None) -> str:
    """Returns its parent run's id. A file that is already here is not imported again."""
    shared = _read_file(path)
    record, file_hash = shared.record, hashlib.sha256(path.read_bytes()).hexdigest()
    name = name or record.definition.name
    if name == PLAIN_RUNS:
        raise UserError(f"The name '{PLAIN_RUNS}' is kept for reports of plain runs. Add --name OTHER.")
    try:
        record.definition = validated(type(record.definition), record.definition.model_dump() | {"name": name})  # type: ignore[type-var]
    except UserError:
        raise UserError(f"'{name}' cannot name a study. Give --name a letter, then letters, digits, _ or -.") from None
    store = open_store()
    for parent in studies_in(store):
        if parent.study == name and parent.imported_file == file_hash:
            return parent.id
        if parent.study == name and parent.imported_from != shared.id:
            raise UserError(f"There is already a study called '{name}' here. Add --name OTHER.")
    return _add_study(store, shared, file_hash)
