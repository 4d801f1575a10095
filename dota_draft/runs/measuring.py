"""The measurement stage. Each measurement of a run is taken once from its saved model, and kept beside the others."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from dota_draft.data.columns import BANS
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import SIMULATED, Manifest, Snapshot, Span, name_by_hash, open_snapshot
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import STATES
from dota_draft.errors import UserError
from dota_draft.evaluation.breakdowns import BREAKDOWNS, breakdown_column
from dota_draft.evaluation.held_out import HeldOut, held_out_for
from dota_draft.evaluation.measurements import LOSSES, Measured, Measurement
from dota_draft.evaluation.overlap import CHANCE_REPEATS, repeated
from dota_draft.models.card import Ancestor, Card
from dota_draft.models.networks import fits_itself
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import is_users, locate
from dota_draft.runs.keys import code_version, digest, named_files
from dota_draft.runs.keys.behaviour import UNREHEARSED, made_up_scorer, rehearse
from dota_draft.store.client import Store
from dota_draft.store.finding import fetch_model
from dota_draft.store.measurements import file_measurement, in_place, read_measurement, vacate
from dota_draft.store.paths import MODEL_ARTIFACT, local_model
from dota_draft.store.record import Filed, RunRecord
from dota_draft.terminal import note, progress_bar
from dota_draft.training.device import choose_device
from dota_draft.words import listed

# The code that every measure runs through.
_TAKING = ("dota_draft.evaluation.measurements.Measurement", "dota_draft.evaluation.held_out.held_out_for")
_OFFERING_HEROES = ("replay", "worth")  # the measurements that bans change
BY_STUDY = "by study"  # in `test_split_read`, after the time of a reading that a whole study made
Key = tuple[str, str]  # `question_of` a measurement, and the version of the code that answers it
_say_once = cache(note)


@dataclass(frozen=True)
class EvalSet:
    """Which held-out matches judge."""

    snapshot: str
    snapshot_hash: str
    split: str
    fold: Span | None = None  # the rows, if they are only a part of the split

    @classmethod
    def of(cls, manifest: Manifest, split: str, fold: Span | None = None) -> "EvalSet":
        return cls(manifest.name, manifest.hash, split, fold)

    @classmethod
    def own(cls, snapshot: str, trained: Ancestor, split: str = "val") -> "EvalSet":
        """What a model's own snapshot holds out. A fold's model trained on the rest of the validation split."""
        if split == "val" and trained.held_out_fold:
            start, stop = trained.held_out_fold
            return cls(snapshot, trained.snapshot_hash, "trainval", (start, stop))
        return cls(snapshot, trained.snapshot_hash, split)

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.snapshot_hash, self.split, self.fold

    @property
    def split_name(self) -> str:
        """In the names of metrics, where a fold takes the place of the validation split."""
        return "val" if self.fold else self.split

    def folder(self, run: RunRecord) -> str:
        """Where the run keeps the metrics and files of these matches."""
        return "" if self.snapshot_hash == run.snapshot_hash else f"on/{self.snapshot}/"

    def rows(self, snapshot: Snapshot) -> Span:
        return self.fold or snapshot.manifest.rows(self.split)


def question_of(eval_set: EvalSet, measurement: Measurement) -> str:
    """A hash of the measurement and its matches. Stored runs are looked up by it, so it must never change."""
    return digest(eval_set.identity, measurement.node, measurement.by)[:12]


@dataclass(frozen=True)
class Reading:
    """A measurement's result, and the version of the code that made it."""

    result: Measured
    code: str  # it also covers the draft's format and bans
    current: bool = True  # false for an older stored result, used because it or its partner could not be measured again


@dataclass
class Evaluator:
    """Takes measurements. What it opens and works out for one run serves the next.

    `take` only computes. `measure` reads a stored result or else takes and stores one. `reading` is for reports.
    """

    snapshots: dict[str, Snapshot] = field(default_factory=dict)  # by hash
    reader: str = ""  # the study for which it reads a test split, if any
    device: str | None = None  # of the job that it measures for. Without one, the device that trained each model
    _held_out: dict[str, HeldOut] = field(default_factory=dict)
    _codes: dict[str, str] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)  # the names of measurements that were read from the store
    _model: SavedModel | None = None

    def code(self, measurement: Measurement) -> str:
        """The version of its code."""
        if measurement.function not in self._codes:
            if not callable(locate(measurement.function)):
                raise UserError(f"The measure '{measurement.function}' is not a function.")
            self._codes[measurement.function] = code_version(*_TAKING, measurement.function)[:12]
        return self._codes[measurement.function]

    def snapshot(self, eval_set: EvalSet, card: Card | None = None) -> Snapshot:
        """Snapshots of the same matches may differ in their columns. A model's own has those that it trained with."""
        is_own = card and card.own.snapshot_hash == eval_set.snapshot_hash
        needed = {each["name"]: card.columns[each["name"]] for each in card.inputs} if card and is_own else {}
        opened = self.snapshots.get(eval_set.snapshot_hash)
        if opened and opened.manifest.name == eval_set.snapshot and _digests(opened, needed) == needed:
            return opened
        name = name_by_hash(eval_set.snapshot_hash, eval_set.snapshot, needed)
        name = name or name_by_hash(eval_set.snapshot_hash, eval_set.snapshot)
        if opened and name in (None, opened.manifest.name):  # a worker is handed snapshots that it does not store
            return opened
        if not name and card and card.snapshot.startswith(SIMULATED) and is_own:
            choose_snapshot(SIMULATED, Simulation(**card.config["simulation"]))
            name = name_by_hash(eval_set.snapshot_hash)
        if not name:
            raise UserError(f"The snapshot '{eval_set.snapshot}' (hash {eval_set.snapshot_hash[:12]}) is not here.")
        self.snapshots[eval_set.snapshot_hash] = open_snapshot(name)
        return self.snapshots[eval_set.snapshot_hash]

    def held_out(self, model: SavedModel, eval_set: EvalSet) -> HeldOut:
        """Raises if the model may have trained on them. Models with the same lineage get the very same object."""
        card, snapshot = model.card, self.snapshot(eval_set, model.card)
        shared_by = digest(
            snapshot.manifest.name, eval_set.identity, list(map(vars, card.lineage)), len(model.pairs.hero_games)
        )
        if shared_by not in self._held_out:
            # Only the last is kept: each holds tens of megabytes of counts.
            self._held_out = {shared_by: held_out_for(model, snapshot, eval_set.split, eval_set.fold)}
        return self._held_out[shared_by]

    def take(self, model: SavedModel, eval_set: EvalSet, measurement: Measurement) -> Measured:
        matches = self.held_out(model, eval_set)
        if absent := [name for name in model.inputs.names if name not in matches.column_names]:
            _say_once(f"'{eval_set.snapshot}' has no {listed(absent)}, so the model is judged without that input.")
        with progress_bar() as bar, _on_device(model, self.device):
            bar.add_task(f"Measuring {measurement.name}", total=None)
            return measurement.take(model.score, matches)

    def key(
        self, eval_set: EvalSet, measurement: Measurement, model: Callable[[], SavedModel], inputs: Sequence[str] = ()
    ) -> Key:
        """The key under which today's code would store the measurement, for a model with those `inputs`.

        For a user's measure, the key also covers the files that it names and its values for a made-up scorer. That
        rehearsal uses the real held-out matches, so that anything the measure caches stays right.
        """
        card = model().card if inputs else None
        question = question_of(eval_set, measurement)
        code = self.code(measurement) + self._drafting(eval_set, measurement, card)
        if measurement.by and measurement.by not in BREAKDOWNS:  # the snapshot's hash does not cover the column
            code += f"_{breakdown_column(self.snapshot(eval_set, card).matches, measurement.by).digest[:8]}"
        if inputs:
            code += f"_{digest(_digests(self.snapshot(eval_set, card), inputs))[:8]}"
        if not is_users(measurement.function):
            return question, code
        matches = self.held_out(model(), eval_set)
        if question not in matches.memo:
            whole = replace(measurement, by=None)
            numbers = rehearse(measurement.function, lambda: whole.take(made_up_scorer, matches).values())
            numbers = [uuid.uuid4().hex] if numbers == UNREHEARSED else numbers
            matches.memo[question] = digest(numbers, named_files(measurement.node))[:8]
        return question, f"{code}_{matches.memo[question]}"

    def _drafting(self, eval_set: EvalSet, measurement: Measurement, card: Card | None) -> str:
        """The part of a key that covers the draft's format and bans, which the snapshot's hash does not."""
        try:
            snapshot = self.snapshot(eval_set, card)
        except UserError:  # it is gone, and only stored results can be read
            return ""
        draft_format = snapshot.draft_format
        bans = snapshot.matches.columns.get(BANS) if measurement.name in _OFFERING_HEROES else None
        if draft_format == RANKED_ROUNDS and not bans:
            return ""
        return digest(draft_format.as_dict(), bans and bans.digest)[:8]

    def lacks(self, run: RunRecord, eval_set: EvalSet, wanted: Sequence[Measurement]) -> list[Measurement]:
        keys = [self.key(eval_set, each, lambda: self._load(run), run.inputs) for each in wanted]
        return [each for each, key in zip(wanted, keys, strict=True) if not in_place(run, key)]

    def measure(
        self, store: Store, run: RunRecord, eval_set: EvalSet, measurement: Measurement, model: SavedModel | None = None
    ) -> Measured:
        """The stored result if today's code made it. Otherwise a new one, which is stored too."""
        key, name = self.key(eval_set, measurement, lambda: model or self._load(run), run.inputs), measurement.name
        if stored := read_measurement(store, run, in_place(run, key), name):
            self.reused.add(name)
            return stored
        model = model or self._load(run)
        with store.lock(f"measuring-{run.id}"):
            run = store.run(run.id)  # another process may just have taken it
            stored = read_measurement(store, run, in_place(run, key), name)
            return stored or self._take_and_store(store, run, eval_set, measurement, model, key)

    def _take_and_store(
        self, store: Store, run: RunRecord, eval_set: EvalSet, measurement: Measurement, model: SavedModel, key: Key
    ) -> Measured:
        started, result = time.perf_counter(), self.take(model, eval_set, measurement)
        metrics = measurement.metrics(result, eval_set.split_name)
        if measurement == LOSSES:
            metrics["scoring/boards_per_s"] = len(STATES) * sum(result["block_sizes"]) / (time.perf_counter() - started)
        if self._reads_a_test_split(model, eval_set):
            record_test_reading(store, run.id, eval_set, self.reader)

        eval_set = replace(eval_set, snapshot=self.snapshot(eval_set).manifest.name)
        if _holds_other_matches(run, eval_set):
            run = vacate(store, run, eval_set.folder(run))
        name = measurement.name.replace("/", "-") + (f"-by-{measurement.by}" if measurement.by else "")
        filed = Filed(*key, int(time.time() * 1000), f"{eval_set.split_name}/{name}.json")
        file_measurement(store, run, filed, eval_set.folder(run), result, metrics)
        return result

    def _reads_a_test_split(self, model: SavedModel, eval_set: EvalSet) -> bool:
        """The test matches of the model's own snapshot may also have been ingested under another name."""
        card = model.card
        if eval_set.split == "test" or eval_set.snapshot_hash == card.own.snapshot_hash:
            return eval_set.split == "test"
        try:
            test = self.snapshot(EvalSet.own(card.snapshot, card.own, "test")).split("test")
        except UserError:  # that snapshot is gone, and its test split with it
            return False
        judged = self.held_out(model, eval_set)
        return bool(repeated(test, judged).sum() > CHANCE_REPEATS * min(len(test), len(judged)))

    def metrics(
        self, store: Store, run: RunRecord, eval_set: EvalSet, wanted: Sequence[Measurement]
    ) -> dict[str, float]:
        """The run's metrics, with these measurements' under the plain names, even if others took those names first."""
        asked: dict[str, float] = {}
        for measurement in wanted:
            asked |= measurement.metrics(self.measure(store, run, eval_set, measurement), eval_set.split_name)
        asked = {eval_set.folder(run) + name: value for name, value in asked.items()}
        # A measure that is undefined at these thresholds must not show its value from the earlier thresholds.
        scores = tuple(name.removesuffix("contexts") for name in asked if name.endswith("/contexts"))
        return {name: value for name, value in run.metrics.items() if not name.startswith(scores)} | asked

    def reading(self, store: Store, run: RunRecord, eval_set: EvalSet, measurement: Measurement) -> Reading:
        """As `measure`. If the function, the model or the matches are not at hand, an earlier result will do."""
        try:
            if run.imported_from:  # before `lacks`, which imports the function that the file names
                raise UserError("It was imported, and has only the measurements that its sender took.")
            if self.lacks(run, eval_set, [measurement]):
                self.held_out(self._load(run), eval_set)
            elif is_users(measurement.function) and measurement.name not in self.reused:
                note(f"Reading {measurement.name} from the store, since today's code measured it before")
        except UserError as error:
            if earlier := next(stored_readings(store, run, eval_set, measurement), None):
                return earlier
            raise UserError(f"Cannot measure {measurement.name} for run {run.id[:8]}. {error}") from None
        _, version = self.key(eval_set, measurement, lambda: self._load(run), run.inputs)
        return Reading(self.measure(store, run, eval_set, measurement), _shared_part(version))

    def _load(self, run: RunRecord) -> SavedModel:
        if not self._model or self._model.card.run_id != run.id:
            self._model = load_model(fetch_model(run.id))
        return self._model


@contextmanager
def _on_device(model: SavedModel, device: str | None) -> Iterator[None]:
    """It falls back to the CPU if this machine cannot use that device. A network that fits itself stays on the CPU."""
    if not fits_itself(model.network):
        with suppress(UserError):
            model.network.to(choose_device(device or model.card.config.get("device", "cpu")))
    try:
        yield
    finally:
        model.network.cpu()


def _shared_part(version: str) -> str:
    """What two records must share to be paired: the code, with the draft's format and bans that it followed."""
    return version.partition("_")[0]


def _digests(snapshot: Snapshot, columns: Iterable[str]) -> dict[str, str]:
    """The digests of those of the columns that the snapshot has."""
    matches = snapshot.matches
    return {name: matches.column(name).digest for name in columns if name in matches.column_names}


def store_model(store: Store, model: SavedModel) -> None:
    """Store the model with its run, and as the local copy that the advisor reads."""
    run_id = model.card.run_id
    model.save(local_model(run_id))
    store.write(run_id, MODEL_ARTIFACT, local_model(run_id).read_bytes())
    store.write(run_id, "model.json", json.dumps(asdict(model.card), indent=2).encode())


def stored_readings(store: Store, run: RunRecord, eval_set: EvalSet, measurement: Measurement) -> Iterator[Reading]:
    """Newest first, whatever code made them."""
    question = question_of(eval_set, measurement)
    for filed in sorted(run.measurements.values(), key=lambda filed: -filed.time):
        if filed.question == question and (stored := read_measurement(store, run, filed, measurement.name)):
            yield Reading(stored, _shared_part(filed.version), current=False)


def record_test_reading(store: Store, run_id: str, eval_set: EvalSet, reader: str) -> None:
    """A study is named once, however many measures it takes."""
    split, snapshot = eval_set.split, eval_set.snapshot
    matches = snapshot if split == "test" else f"as the {split} split of {snapshot},"
    reading = f"{matches} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC {reader}".strip()
    earlier = [each for each in store.run(run_id).test_split_read.split("; ") if each != "no"]
    if not any(each.endswith(reader or reading) for each in earlier):
        store.tag(run_id, {"test_split_read": "; ".join([*earlier, reading])})


def _holds_other_matches(run: RunRecord, eval_set: EvalSet) -> bool:
    """Whether `on/NAME/` holds results for other matches that once had this name. Losses are always measured first."""
    folder = eval_set.folder(run)
    there = {filed.question for filed in run.measurements.values() if folder and filed.path.startswith(folder)}
    of_these_matches = {question_of(replace(eval_set, split=split), LOSSES) for split in ("val", "trainval", "test")}
    return bool(there) and not there & of_these_matches
