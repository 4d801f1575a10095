"""A stored run, typed. MLflow keeps only text, and this is the one place that reads it."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

Value = TypeVar("Value")
Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

PARENT_TAG, NAME_TAG, DESCRIPTION_TAG = "mlflow.parentRunId", "mlflow.runName", "mlflow.note.content"
MEASUREMENT_TAG, COLUMN_TAG = "measurement", "column"
FORMAT_TAG, FORMAT = "run_format", "2"


class _Tag(Generic[Value]):
    """An attribute that is read from the tag of the same name."""

    def __init__(self, read: Callable[[str], Value], absent: Value, name: str = "") -> None:
        self.read, self.absent, self.name = read, absent, name

    def __set_name__(self, _: type, attribute: str) -> None:
        self.name = self.name or attribute

    def __get__(self, run: "RunRecord", _: type) -> Value:
        return self.read(run.tags[self.name]) if self.name in run.tags else self.absent


def _text(name: str = "") -> _Tag[str]:
    return _Tag(str, "", name)


@dataclass(frozen=True)
class Filed:
    """Where a run keeps one measurement. Its tag is `measurement.QUESTION.VERSION`, and holds the time and the path."""

    question: str  # a hash of the function's name, its settings and the held-out matches
    version: str  # of the function's code
    time: int  # Unix milliseconds
    path: str

    @property
    def as_tag(self) -> dict[str, str]:
        return {f"{MEASUREMENT_TAG}.{self.question}.{self.version}": f"{self.time} {self.path}"}


@dataclass(frozen=True)
class RunRecord:
    """A text attribute that the run lacks is empty."""

    id: str
    name: str
    status: Status
    started: float  # Unix seconds
    metrics: dict[str, float] = field(repr=False)  # a curve has its last value
    curves: set[str] = field(repr=False)  # the metrics that have several steps
    params: dict[str, str] = field(repr=False)  # as MLflow shows them. `settings` has their values
    tags: dict[str, str] = field(repr=False)
    artifact_uri: str = field(repr=False)

    kind = _text()  # train, or imported if it came in a study file. For a study's parent run: ablation or search
    key = _text()
    command = _text()  # that repeats it
    reason = _text()  # why it did not finish
    place = _text()  # the machine and folder of its process
    heartbeat = _Tag(float, 0.0)  # Unix seconds
    description = _text(DESCRIPTION_TAG)
    written_lines = _Tag(str.split, list[str]())  # a hash of each line of the description that the product wrote
    imported_from = _text()  # its id in the store that made it

    # Of a run that trained
    snapshot_hash = _text()
    snapshot_label = _text()
    simulated = _Tag("true".__eq__, False)
    target_key = _text()
    trainer_version = _text()  # of the code that every run trains with
    code_version = _text()
    behaviour = _text()
    device = _text()  # with its hardware and number of threads
    mask_source = _text()
    test_split_read = _text()
    chosen_on = _text()  # validation, if a search chose its settings
    refit_of = _text()  # the run with the same settings that kept a validation split
    built_from = _text()  # the runs whose models the user's code opens or calls, as an ensemble does
    parent_id = _text(PARENT_TAG)  # of the study that made it
    arm = _text()  # in the study that used it last
    plain_name = _text()  # from its settings alone
    trial = _text()
    trial_state = _text()

    # Of a study's own run
    study = _text()  # its name, which the runs that it made have too
    snapshots = _Tag(lambda names: names.split(","), list[str]())  # those that judge
    seeds = _Tag(int, 0)
    confirmed = _text()  # if it confirms a search's winner: its question, and the answer
    imported_file = _text()  # a hash of the file that it came in

    @property
    def finished(self) -> bool:
        return self.status == "FINISHED"

    @property
    def label(self) -> str:
        return f"{self.id[:8]} ({self.name})"

    @property
    def snapshot(self) -> str:
        """The name that its snapshot had when it trained."""
        return self.params.get("snapshot", "")

    @property
    def trained_on(self) -> str:
        """That name for a reader, who cannot tell from it whether the matches are real."""
        return f"{self.snapshot} (SIMULATED)" if self.simulated else self.snapshot

    @property
    def versions(self) -> dict[str, str]:
        """Of Python and the libraries that trained it."""
        return self._tags_under("version.")

    @property
    def column_digests(self) -> dict[str, str]:
        """Hashes of the columns that its training read. Older runs have none."""
        return self._tags_under(f"{COLUMN_TAG}.")

    def _tags_under(self, prefix: str) -> dict[str, str]:
        return {tag.removeprefix(prefix): text for tag, text in self.tags.items() if tag.startswith(prefix)}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key. The key of a group, such as `arch`, has the option's name."""
        return {key: _value(text) for key, text in self.params.items()}

    @property
    def inputs(self) -> list[str]:
        return self.settings.get("inputs", [])

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The settings under `diagnostics.` that it was first judged with."""
        section = "diagnostics."
        return {key.removeprefix(section): value for key, value in self.settings.items() if key.startswith(section)}

    @cached_property
    def measurements(self) -> dict[tuple[str, str], Filed]:
        """By question and version."""
        found = {}
        for tag, value in self.tags.items():
            if tag.startswith(f"{MEASUREMENT_TAG}."):
                (_, question, version), (time, path) = tag.split("."), value.split(" ", 1)
                found[question, version] = Filed(question, version, int(time), path)
        return found


def _value(text: str) -> Any:
    """The value that was stored as `str(value)`. A name that only looks like a number, as 7.40 does, stays text."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if str(value := ast.literal_eval(text)) == text:
            return value
    return text
