"""`dota-draft export STUDY` and `dota-draft import FILE`."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dota_draft.errors import UserError
from dota_draft.home import write_output
from dota_draft.store.client import Store, StoreFailed, ValueRefused, open_store
from dota_draft.store.lifecycle import ActiveRun, require_store
from dota_draft.store.record import FORMAT, FORMAT_TAG, MEASUREMENT_TAG, PARENT_TAG, RunRecord
from dota_draft.store.selecting import PLAIN_RUNS, find_study, members, studies_in
from dota_draft.studies.definition import validated
from dota_draft.studies.loading import load_study, read_record
from dota_draft.studies.record import AblationRecord, SearchRecord, parent_run, save_record
from dota_draft.studies.report.contents import all_frames, as_plain_data
from dota_draft.studies.study_file import RECORD_PATH, SUFFIX, SharedRun, StudyFile, read_study_file
from dota_draft.upgrades import upgraded_run

# What a report reads. The rest name the sender's machine and folders, or would make the run pass for one made here.
_SHARED_TAGS = (
    *(FORMAT_TAG, "snapshot_hash", "snapshot_label", "simulated", "mask_source", "chosen_on", "test_split_read"),
    *("trainer_version", "code_version", "git_commit", "package_commit", "arm", "trial"),
)


def _shared_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """A measurement's tag holds a time and a path, which must stay inside the run's own folder."""
    measured = {key: value for key, value in tags.items() if re.fullmatch(rf"{MEASUREMENT_TAG}\.\w+\.\w+", key)}
    sound = {key: value for key, value in measured.items() if re.fullmatch(rf"\d+ {RECORD_PATH}", value)}
    return {key: tags[key] for key in _SHARED_TAGS if key in tags} | sound


def _shared_run(store: Store, run: RunRecord, with_records: bool) -> SharedRun:
    metrics = {
        name: store.curve(run.id, name) if name in run.curves else [(0, last)] for name, last in run.metrics.items()
    }
    paths = {
        filed.path for filed in run.measurements.values() if with_records and re.fullmatch(RECORD_PATH, filed.path)
    }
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
    with_records = isinstance(record, AblationRecord)  # a search's own record holds all that its report needs
    shared = {run_id: _shared_run(store, run, with_records) for run_id, run in runs.items()}
    finished = parent.finished
    contents = StudyFile(id=parent.id, finished=finished, record=record, runs=shared).packed()
    return write_output(output, f"{record.definition.name}{SUFFIX}", contents)


def _add_run(store: Store, parent_id: str, study: str, original_id: str, run: SharedRun) -> str:
    """Its kind and its key keep it from ever being reused as a cell, or listed as a model."""
    params, tags = upgraded_run(run.params, _shared_tags(run.tags), run.metrics)
    tags |= {"kind": "imported", "key": "imported", "study": study, "imported_from": original_id}
    run_id = store.new_run(run.name, tags | {PARENT_TAG: parent_id, FORMAT_TAG: FORMAT})
    store.log_points(run_id, [(name, *point) for name, points in run.metrics.items() for point in points], params)
    for path, record in run.records.items():
        store.write_json(run_id, path, record)
    store.end_run(run_id, run.status)
    return run_id


def _remove_runs(store: Store, parent_id: str) -> None:
    for run in store.runs(kind="imported"):
        if run.parent_id == parent_id:
            store.remove_run(run.id)


def _fill(store: Store, parent: ActiveRun, shared: StudyFile) -> None:
    """Ends by working out all that a report says, which fails if the file's records are not what they claim to be."""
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
    shared = read_study_file(path)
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
