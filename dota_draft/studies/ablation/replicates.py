"""An arm with one seed, as the store has it: one run, or one for each fold."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from dota_draft.evaluation.diagnostics import PairDiagnostics
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import LOSSES, Measurement, pair_diagnostics
from dota_draft.evaluation.measures import Measure, find_measure
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import EvalSet, Evaluator, Reading
from dota_draft.store.client import Store
from dota_draft.store.record import RunRecord


class Part(NamedTuple):
    """Of the matches, in a breakdown."""

    place: int
    label: str


@dataclass
class Replicate:
    """A measurement that its runs lack is taken from their saved models when it is first asked for."""

    store: Store
    evaluator: Evaluator
    runs: list[RunRecord]
    eval_sets: list[EvalSet]
    diagnostics: Diagnostics
    _readings: dict[str, list[Reading]] = field(default_factory=dict, init=False)
    _blocks: dict[str, Blocks | None] = field(default_factory=dict, init=False)

    def first_fold(self) -> "Replicate":
        return replace(self, runs=self.runs[:1], eval_sets=self.eval_sets[:1])

    @property
    def run(self) -> RunRecord:
        """The only one, or the first fold's."""
        return self.runs[0]

    @property
    def matches(self) -> tuple[object, ...]:
        """Equal for replicates that were judged on the same matches."""
        return tuple(eval_set.identity for eval_set in self.eval_sets)

    def readings(self, measurement: Measurement) -> list[Reading]:
        """One for each run."""
        key = digest(measurement.node, measurement.by)
        if key not in self._readings:
            both = zip(self.runs, self.eval_sets, strict=True)
            self._readings[key] = [
                self.evaluator.reading(self.store, run, eval_set, measurement) for run, eval_set in both
            ]
        return self._readings[key]

    @property
    def losses(self) -> StateLosses:
        """Of `run`."""
        return StateLosses(**self.readings(LOSSES)[0].record)

    @property
    def pair_diagnostics(self) -> PairDiagnostics:
        """Of `run`."""
        return cast(PairDiagnostics, self.readings(pair_diagnostics(self.diagnostics))[0].record)

    def measure(self, name: str) -> Measure:
        """With this arm's `diagnostics` settings."""
        return find_measure(name, self.diagnostics)

    def blocks(self, name: str) -> Blocks | None:
        """Over all of its folds. None if the measure is undefined in any."""
        if name not in self._blocks:
            measure = self.measure(name)
            folds = [measure.read(reading.record) for reading in self.readings(measure.measurement)]
            self._blocks[name] = None if None in folds else Blocks.joined(cast(list[Blocks], folds))
        return self._blocks[name]

    def blocks_by(self, name: str, by: str) -> dict[Part, Blocks]:
        """For each part of the matches in which the measure is defined."""
        measure, found = self.measure(name), dict[Part, list[Blocks]]()
        for reading in self.readings(measure.measurement.in_parts(by)):
            for part in reading.record["parts"]:
                if blocks := measure.read(part["record"]):
                    found.setdefault(Part(part["place"], part["label"]), []).append(blocks)
        return {part: Blocks.joined(folds) for part, folds in sorted(found.items())}
