"""`dota-draft export STUDY` and `dota-draft import FILE`."""

import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dota_draft.errors import UserError
from dota_draft.home import write_output
from dota_draft.housekeeping.deleting import remove_run
from dota_draft.housekeeping.listing import members
from dota_draft.housekeeping.study_file import RECORD_PATH, SUFFIX, SharedRun, StudyFile, read_study_file
from dota_draft.runs.measuring import FORMAT_TAG, IMPORTED_TAG, TAG
from dota_draft.store.client import Store, StoreFailed, open_store, store_errors
from dota_draft.store.library import Metric, MlflowException, Param, StoredRun
from dota_draft.store.lifecycle import ActiveRun
from dota_draft.studies.definition import RUNS, validated
from dota_draft.studies.loading import find_parent, load_study, parents_in, read_record, require_store
from dota_draft.studies.record import PARENT_TAG, AblationRecord, SearchRecord, parent_run, runs_by_id, save_record
from dota_draft.studies.report.contents import all_frames, as_plain_data

# What a report reads. The rest name the sender's machine and folders, or would make the run pass for one made here.
_SHARED_TAGS = (
    *(FORMAT_TAG, "snapshot_hash", "snapshot_label", "simulated", "mask_source", "chosen_on", "test_split_read"),
    *("trainer_version", "code_version", "git_commit", "package_commit", "arm", "trial"),
)
_FILE_TAG = "imported_file"  # on the parent: the hash of its contents


def _shared_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """A measurement's tag holds a time and a path, which must stay inside the run's own folder."""
    measured = {key: value for key, value in tags.items() if re.fullmatch(rf"{TAG}\.\w+\.\w+", key)}
    sound = {key: value for key, value in measured.items() if re.fullmatch(rf"\d+ {RECORD_PATH}", value)}
    return {key: tags[key] for key in _SHARED_TAGS if key in tags} | sound


def _record_paths(store: Store, run: StoredRun, folder: str | None = None) -> Iterator[str]:
    for artifact in store.artifacts(run).list_artifacts(folder):
        if artifact.is_dir:
            yield from _record_paths(store, run, artifact.path)
        elif folder and re.fullmatch(RECORD_PATH, artifact.path):  # the model and its card lie outside any folder
            yield artifact.path


def _shared_run(store: Store, run: StoredRun, with_records: bool) -> SharedRun:
    metrics = {}
    for last in run.data.to_proto().metrics:
        points = store.client.get_metric_history(run.info.run_id, last.key) if last.step else [last]
        metrics[last.key] = [(point.step, point.value) for point in points]
    return SharedRun(
        name=run.info.run_name[:250],
        status="KILLED" if run.info.status == "RUNNING" else run.info.status,
        params=run.data.params,
        tags=_shared_tags(run.data.tags),
        metrics=metrics,
        records={path: store.read_json(run, path) for path in _record_paths(store, run)} if with_records else {},
    )


def export_study(name: str, output: str | Path) -> Path:
    """`output` is a file, or a folder for NAME.study.json.gz."""
    store = require_store()
    with store_errors():
        parent = find_parent(store, name)
        all_frames(load_study(parent.info.run_id))  # takes whatever a report would measure on demand
        record, runs = read_record(store, parent), runs_by_id(store, sorted(members(store, parent)))
        with_records = isinstance(record, AblationRecord)  # a search's own record holds all that its report needs
        shared = {run_id: _shared_run(store, run, with_records) for run_id, run in runs.items()}
    finished = parent.info.status == "FINISHED"
    contents = StudyFile(id=parent.info.run_id, finished=finished, record=record, runs=shared).packed()
    return write_output(output, f"{record.definition.name}{SUFFIX}", contents)


def _add_run(store: Store, parent_id: str, study: str, original_id: str, run: SharedRun) -> str:
    """Its kind and its key keep it from ever being reused as a cell, or listed as a model."""
    tags = _shared_tags(run.tags) | {"kind": "imported", "key": "imported", "study": study}
    tags |= {IMPORTED_TAG: original_id, PARENT_TAG: parent_id}
    stored, now = store.client.create_run(store.experiment_id, tags=tags, run_name=run.name), int(time.time() * 1000)
    metrics = [Metric(name, value, now, step) for name, points in run.metrics.items() for step, value in points]
    store.client.log_batch(stored.info.run_id, metrics, [Param(key, value) for key, value in run.params.items()])
    for path, record in run.records.items():
        store.write_json(stored, path, record)
    store.end_run(stored.info.run_id, run.status)
    return stored.info.run_id


def _remove_runs(store: Store, parent_id: str) -> None:
    for run in store.search(f"tags.{PARENT_TAG} = '{parent_id}'"):
        remove_run(store, run)


def _fill(store: Store, parent: ActiveRun, shared: StudyFile) -> None:
    """Ends by working out all that a report says, which fails if the file's records are not what they claim to be."""
    record = shared.record
    parent.set_tags({IMPORTED_TAG: shared.id})
    _remove_runs(store, parent.id)  # of an import that was cut short
    new_ids = {old: _add_run(store, parent.id, record.definition.name, old, run) for old, run in shared.runs.items()}
    for listed in record.trials if isinstance(record, SearchRecord) else record.cells:
        listed.run_id = new_ids.get(listed.run_id or "")  # never one of this store's own runs
    save_record(parent, record)
    all_frames(study := load_study(parent.id))
    as_plain_data(study)


def _is_the_stores_fault(error: Exception) -> bool:
    if isinstance(error, MlflowException):  # which it also raises for a name or a value that it refuses
        return error.error_code != "INVALID_PARAMETER_VALUE"
    return isinstance(error, OSError | StoreFailed)


def _add_study(store: Store, shared: StudyFile, file_hash: str) -> str:
    parent_id = None
    try:
        with parent_run(store, shared.record, [_FILE_TAG, file_hash], ["(imported)"]) as parent:
            parent_id = parent.id
            _fill(store, parent, shared)
            parent.set_tags({_FILE_TAG: file_hash})
    except Exception as error:
        if parent_id:
            with suppress(OSError, MlflowException):  # the store may be full. Repeating the import clears up
                _remove_runs(store, parent_id)
                remove_run(store, store.client.get_run(parent_id))
        if _is_the_stores_fault(error):
            raise
        raise UserError(f"The file does not hold a whole study ({error!r:.200}). Nothing was imported.") from None
    if not shared.finished:
        store.end_run(parent.id, "KILLED")
    return parent.id


def import_study(path: Path, name: str | None) -> str:
    """Returns its parent run's id. A file that is already here is not imported again."""
    shared = read_study_file(path)
    record, file_hash = shared.record, hashlib.sha256(path.read_bytes()).hexdigest()
    name = name or record.definition.name
    if name == RUNS:
        raise UserError(f"The name '{RUNS}' is kept for reports of plain runs. Add --name OTHER.")
    try:
        record.definition = validated(type(record.definition), record.definition.model_dump() | {"name": name})  # type: ignore[type-var]
    except UserError:
        raise UserError(f"'{name}' cannot name a study. Give --name a letter, then letters, digits, _ or -.") from None
    with store_errors():
        store = open_store()
        for parent in parents_in(store):
            tags = parent.data.tags
            if tags["study"] == name and tags.get(_FILE_TAG) == file_hash:
                return parent.info.run_id
            if tags["study"] == name and tags.get(IMPORTED_TAG) != shared.id:
                raise UserError(f"There is already a study called '{name}' here. Add --name OTHER.")
        return _add_study(store, shared, file_hash)
