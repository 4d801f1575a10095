"""The measurement stage. Each measurement of a run is taken once from its saved model, and kept beside the others.

A run's tags list them: `measurement.QUESTION.CODE` holds the time and the record's path. The question covers the
function, its settings and the held-out matches; the code is that function's version.
"""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import SIMULATED, Manifest, Snapshot, Span, name_by_hash, open_snapshot
from dota_draft.draft.states import STATES
from dota_draft.errors import UserError
from dota_draft.evaluation.held_out import HeldOut, held_out_for
from dota_draft.evaluation.measurements import ANSWER_KEY, LOSSES, Measurement, Record
from dota_draft.evaluation.overlap import CHANCE_REPEATS, repeated
from dota_draft.models.card import Ancestor, Card
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import is_users, locate
from dota_draft.runs.keys import code_version, digest, named_files
from dota_draft.runs.keys.behaviour import made_up_scorer, rehearse, sample_of
from dota_draft.store.client import Store, store_errors
from dota_draft.store.finding import fetch_model
from dota_draft.store.library import Metric, MlflowException, RunTag, StoredRun
from dota_draft.store.metrics import metric
from dota_draft.store.paths import MODEL_ARTIFACT, local_model
from dota_draft.terminal import note, progress_bar
from dota_draft.training.device import choose_device

TAG = "measurement"
FORMAT_TAG = "run_format"  # absent in format 1, which kept one record of losses and one of all advice
FORMAT = "2"
IMPORTED_TAG = "imported_from"  # on a run that came in a study file: its id in the store that made it
_TAKING = "dota_draft.evaluation.measurements.Measurement"  # what every measure is taken through


@dataclass(frozen=True)
class Exam:
    """Which held-out matches judge."""

    snapshot: str
    snapshot_hash: str
    split: str
    fold: Span | None = None  # the rows, if they are only a part of the split

    @classmethod
    def of(cls, manifest: Manifest, split: str, fold: Span | None = None) -> "Exam":
        return cls(manifest.name, manifest.hash, split, fold)

    @classmethod
    def own(cls, snapshot: str, trained: Ancestor, split: str = "val") -> "Exam":
        """What a model's own snapshot holds out. A fold's model trained on the rest of the validation split."""
        if split == "val" and trained.held_out_fold:
            start, stop = trained.held_out_fold
            return cls(snapshot, trained.snapshot_hash, "trainval", (start, stop))
        return cls(snapshot, trained.snapshot_hash, split)

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.snapshot_hash, self.split, self.fold

    def rows(self, snapshot: Snapshot) -> Span:
        return self.fold or snapshot.manifest.rows(self.split)


@dataclass(frozen=True)
class Reading:
    """A measurement's record, and the version of the code that made it."""

    record: Record
    code: str
    current: bool = True  # if not, it was found in the store and could not be taken again


@dataclass
class Examiner:
    """Takes measurements. What it opens and works out for one run serves the next."""

    snapshots: dict[str, Snapshot] = field(default_factory=dict)  # by hash
    _held_out: dict[str, HeldOut] = field(default_factory=dict)
    _codes: dict[str, str] = field(default_factory=dict)
    _tags: dict[str, str] = field(default_factory=dict)  # by question
    reused: set[str] = field(default_factory=set)  # the names of measurements that were read from the store
    _model: SavedModel | None = None

    def code(self, measurement: Measurement) -> str:
        if measurement.function not in self._codes:
            if not callable(locate(measurement.function)):
                raise UserError(f"The measure '{measurement.function}' is not a function.")
            self._codes[measurement.function] = code_version(_TAKING, measurement.function)[:12]
        return self._codes[measurement.function]

    def snapshot(self, exam: Exam, card: Card | None = None) -> Snapshot:
        if exam.snapshot_hash not in self.snapshots:
            name = name_by_hash(exam.snapshot_hash, exam.snapshot)
            if not name and card and card.own.simulated and card.own.snapshot_hash == exam.snapshot_hash:
                choose_snapshot(SIMULATED, Simulation(**card.config["simulation"]))
                name = name_by_hash(exam.snapshot_hash)
            if not name:
                raise UserError(f"The snapshot '{exam.snapshot}' (hash {exam.snapshot_hash[:12]}) is not here.")
            self.snapshots[exam.snapshot_hash] = open_snapshot(name)
        return self.snapshots[exam.snapshot_hash]

    def held_out(self, model: SavedModel, exam: Exam) -> HeldOut:
        """Raises if the model may have trained on them. Models with the same lineage get the very same object."""
        card, snapshot = model.card, self.snapshot(exam, model.card)
        shared_by = digest(exam.identity, [vars(ancestor) for ancestor in card.lineage], len(model.pairs.hero_games))
        if shared_by not in self._held_out:
            # Only the last is kept: each holds tens of megabytes of counts.
            self._held_out = {shared_by: held_out_for(model, snapshot, exam.split, exam.fold)}
        return self._held_out[shared_by]

    def take(self, model: SavedModel, exam: Exam, measurement: Measurement) -> Record:
        matches = self.held_out(model, exam)
        with progress_bar() as bar:
            bar.add_task(f"Measuring {measurement.name}", total=None)
            return measurement.take(model.score, matches)

    def tag(self, exam: Exam, measurement: Measurement) -> str:
        if (question := _question(exam, measurement)) not in self._tags:
            behaviour = self._behaviour(exam, measurement) if is_users(measurement.function) else ""
            self._tags[question] = f"{question}.{self.code(measurement)}{behaviour}"
        return self._tags[question]

    def _behaviour(self, exam: Exam, measurement: Measurement) -> str:
        """What a user's measure reads, and what it says of a made-up model on a few of the matches."""
        snapshot = self.snapshot(exam)
        few = sample_of(snapshot.select([exam.rows(snapshot)]))
        counts = count_pairs(few, snapshot.matches.table_size())
        matches = HeldOut(
            **vars(few), snapshot=snapshot, split=exam.split, counts=counts, radiant_rate=0.5, training=few
        )
        whole = replace(measurement, by=None)
        numbers = rehearse(lambda: whole.take(made_up_scorer, matches).values())
        return f"_{digest(numbers, named_files(measurement.node))[:8]}"

    def lacks(self, run: StoredRun, exam: Exam, measurements: Sequence[Measurement]) -> list[Measurement]:
        return [measurement for measurement in measurements if self.tag(exam, measurement) not in run.data.tags]

    def measure(
        self, store: Store, run: StoredRun, exam: Exam, measurement: Measurement, model: SavedModel | None = None
    ) -> Record:
        """The stored record if today's code made it. Otherwise a new one, which is stored too."""
        tag = self.tag(exam, measurement)
        with store_errors():
            if record := _read(store, run, tag):
                self._say_reused(measurement)
                return record
            model = model or self._load(run)
            with store.lock(f"measuring-{run.info.run_id}"):
                run = store.client.get_run(run.info.run_id)
                # Another process may just have taken it.
                return _read(store, run, tag) or self._take_and_store(store, run, exam, measurement, model)

    def _take_and_store(
        self, store: Store, run: StoredRun, exam: Exam, measurement: Measurement, model: SavedModel
    ) -> Record:
        tag, started = self.tag(exam, measurement), time.perf_counter()
        record = self.take(model, exam, measurement)
        metrics = measurement.metrics(record, _split_name(exam))
        if measurement == LOSSES:
            boards = len(STATES) * sum(record["block_sizes"])
            metrics["scoring/boards_per_s"] = boards / (time.perf_counter() - started)
        if self._reads_a_test_split(model, exam):
            _record_test_reading(store, run, exam)
        is_own = exam.identity == Exam.own(exam.snapshot, model.card.own).identity
        can_be_amended = run.info.status == "FINISHED" and not store.read_only
        if measurement.name == "replay" and not measurement.by and is_own and can_be_amended:
            store_model(store, with_replay(self._load(run), record))
        exam = replace(exam, snapshot=self.snapshot(exam).manifest.name)
        _store(store, _vacate_folder(store, run, exam), exam, measurement, tag, record, metrics)
        return record

    def _reads_a_test_split(self, model: SavedModel, exam: Exam) -> bool:
        """The test matches of the model's own snapshot may also have been ingested under another name."""
        card = model.card
        if exam.split == "test" or exam.snapshot_hash == card.own.snapshot_hash:
            return exam.split == "test"
        try:
            test = self.snapshot(Exam.own(card.snapshot, card.own, "test")).split("test")
        except UserError:  # that snapshot is gone, and its test split with it
            return False
        judged = self.held_out(model, exam)
        return bool(repeated(test, judged).sum() > CHANCE_REPEATS * min(len(test), len(judged)))

    def metrics(self, store: Store, run: StoredRun, exam: Exam, wanted: Sequence[Measurement]) -> dict[str, float]:
        """The run's metrics, with these measurements' under the plain names, even if others took those names first."""
        asked: dict[str, float] = {}
        for measurement in wanted:
            asked |= measurement.metrics(self.measure(store, run, exam, measurement), _split_name(exam))
        asked = {_folder(run, exam) + name: value for name, value in asked.items()}
        # What is undefined at these thresholds must not show its value at the first ones.
        scores = tuple(name.removesuffix("contexts") for name in asked if name.endswith("/contexts"))
        return {name: value for name, value in defined_metrics(run).items() if not name.startswith(scores)} | asked

    def _say_reused(self, measurement: Measurement) -> None:
        if is_users(measurement.function) and measurement.name not in self.reused:
            note(f"Reusing stored values of {measurement.name}: the same models, matches and code")
        self.reused.add(measurement.name)

    def reading(self, store: Store, run: StoredRun, exam: Exam, measurement: Measurement) -> Reading:
        """As `measure`. If the function, the model or the matches are not at hand, an earlier record will do."""
        try:
            if IMPORTED_TAG in run.data.tags:  # before `lacks`, which imports the function that the file names
                raise UserError("It was imported, and has only the measurements that its sender took.")
            needs_matches = is_users(measurement.function) and exam.snapshot_hash not in self.snapshots
            if needs_matches or self.lacks(run, exam, [measurement]):
                self.held_out(self._load(run), exam)
        except UserError as error:
            with store_errors():
                if earlier := _earlier(store, run, exam, measurement):
                    return earlier
            raise UserError(f"Cannot measure {measurement.name} for run {run.info.run_id[:8]}. {error}") from None
        return Reading(self.measure(store, run, exam, measurement), self.code(measurement))

    def _load(self, run: StoredRun) -> SavedModel:
        if not self._model or self._model.card.run_id != run.info.run_id:
            self._model = load_model(fetch_model(run.info.run_id))
            self._model.network.to(choose_device("auto"))
        return self._model


def with_replay(model: SavedModel, replay: Record) -> SavedModel:
    """With its advice's gain over the tier list, which the advisor quotes, unless too few matches were held out."""
    if not replay["picks"]:
        return model
    gain = replay["picks"]["all"]["rankers"]["model"]["gain"]
    return replace(model, tier_list_lead=np.array([gain["value"], gain["low"], gain["high"]]))


def store_model(store: Store, model: SavedModel) -> None:
    """With its run, and as the copy that the advisor reads."""
    run_id = model.card.run_id
    model.save(local_model(run_id))
    store.write(run_id, MODEL_ARTIFACT, local_model(run_id).read_bytes())
    store.write(run_id, "model.json", json.dumps(asdict(model.card), indent=2).encode())


def defined_metrics(run: StoredRun) -> dict[str, float]:
    """MLflow cannot delete a metric, so one that no longer holds is NaN."""
    return {name: value for name, value in run.data.metrics.items() if not math.isnan(value)}


def _path(run: StoredRun, tag: str) -> str:
    return run.data.tags[tag].split()[1]


def _question(exam: Exam, measurement: Measurement) -> str:
    return f"{TAG}.{digest(exam.identity, measurement.node, measurement.by)[:12]}"


def _split_name(exam: Exam) -> str:
    """A fold takes the place of the validation split."""
    return "val" if exam.fold else exam.split


def _read(store: Store, run: StoredRun, tag: str) -> Record | None:
    """None if it is absent or damaged."""
    return _read_path(store, run, _path(run, tag)) if tag in run.data.tags else None


def _read_path(store: Store, run: StoredRun, path: str) -> Record | None:
    try:
        return store.read_json(run, path)
    except (MlflowException, OSError, ValueError):
        return None


def _earlier(store: Store, run: StoredRun, exam: Exam, measurement: Measurement) -> Reading | None:
    """The newest record that any code made of this measurement."""
    tags = [tag for tag in run.data.tags if tag.startswith(_question(exam, measurement))]
    for tag in sorted(tags, key=run.data.tags.__getitem__, reverse=True):
        if record := _read(store, run, tag):
            return Reading(record, tag.rpartition(".")[2].partition("_")[0], current=False)
    if FORMAT_TAG in run.data.tags or measurement.by:
        return None
    return _format_1(store, run, _folder(run, exam) + exam.split, measurement)


def _format_1(store: Store, run: StoredRun, folder: str, measurement: Measurement) -> Reading | None:
    record = _read_path(store, run, f"{folder}/{'losses' if measurement == LOSSES else 'advice'}.json")
    if record and measurement != LOSSES:
        if not measurement.settings.items() <= record["settings"].items():
            return None
        record = record if measurement.name == "advice" else record.get(measurement.name)
    if record and measurement == ANSWER_KEY:
        record["undefined"] = None
    return Reading(record, "0.1.0", current=False) if record else None


def _folder(run: StoredRun, exam: Exam) -> str:
    return "" if exam.snapshot_hash == run.data.tags["snapshot_hash"] else f"on/{exam.snapshot}/"


def _store(
    store: Store,
    run: StoredRun,
    exam: Exam,
    measurement: Measurement,
    tag: str,
    record: Record,
    metrics: dict[str, float],
) -> None:
    """The first measurement of a name goes under `SPLIT/NAME`, and a later one under `later/ID/SPLIT/NAME`."""
    name = measurement.name.replace("/", "-") + (f"-by-{measurement.by}" if measurement.by else "")
    prefix, file = _folder(run, exam), f"{_split_name(exam)}/{name}.json"
    taken = {_path(run, key) for key in run.data.tags if key.startswith(f"{TAG}.") and key != tag}
    if prefix + file in taken or (FORMAT_TAG not in run.data.tags and _read_path(store, run, prefix + file)):
        prefix = f"later/{digest(tag)[:8]}/{prefix}"
    store.write_json(run, prefix + file, record)
    now = int(time.time() * 1000)
    shown = defined_metrics(run)
    fresh = [metric(prefix + key, value) for key, value in metrics.items() if prefix + key not in shown]
    # The tag goes last, so that a record is listed only once it is whole.
    store.client.log_batch(run.info.run_id, fresh, tags=[RunTag(tag, f"{now} {prefix}{file}")])


def _record_test_reading(store: Store, run: StoredRun, exam: Exam) -> None:
    matches = exam.snapshot if exam.split == "test" else f"as the {exam.split} split of {exam.snapshot},"
    earlier, reading = run.data.tags["test_split_read"], f"{matches} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    if reading not in earlier:
        store.client.set_tag(
            run.info.run_id, "test_split_read", reading if earlier == "no" else f"{earlier}; {reading}"
        )


def _vacate_folder(store: Store, run: StoredRun, exam: Exam) -> StoredRun:
    """If other matches had this snapshot's name, move what was measured on them from `on/NAME/` to `earlier/ID/`."""
    folder = _folder(run, exam)
    paths = {tag: _path(run, tag) for tag in run.data.tags if tag.startswith(f"{TAG}.")}
    there = {tag: path for tag, path in paths.items() if folder and path.startswith(folder)}
    # The losses are the first thing measured on any matches.
    of_these_matches = tuple(_question(replace(exam, split=split), LOSSES) for split in ("val", "trainval", "test"))
    if not there or any(tag.startswith(of_these_matches) for tag in there):
        return run
    now, earlier = int(time.time() * 1000), f"earlier/{digest(there)[:8]}/"
    for path in there.values():
        store.write(run, earlier + path, store.read(run, path))
    shown = {name: value for name, value in defined_metrics(run).items() if name.startswith(folder)}
    moved = {earlier + name: value for name, value in shown.items()} | dict.fromkeys(shown, math.nan)
    store.client.log_batch(
        run.info.run_id,
        [Metric(name, value, now - 1, 0) for name, value in moved.items()],  # MLflow shows the newest value
        tags=[RunTag(tag, run.data.tags[tag].replace(" ", f" {earlier}", 1)) for tag in there],
    )
    return store.client.get_run(run.info.run_id)
