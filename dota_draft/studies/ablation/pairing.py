"""An ablation's finished runs, and paired effects between its arms."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from dota_draft.data.selection import Selection
from dota_draft.data.snapshot import name_by_hash
from dota_draft.errors import UserError
from dota_draft.evaluation.diagnostics import PairDiagnostics
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import (
    DIRECTION,
    LOSSES,
    WORTH,
    Measured,
    Measurement,
    pair_diagnostics,
    usual_measurements,
)
from dota_draft.evaluation.measures import Measure, find_measure, measurements_for
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.evaluation.tables import held_out_words
from dota_draft.runs.config import keys_of
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import EvalSet, Evaluator, Reading, stored_readings
from dota_draft.store.client import Store
from dota_draft.store.record import RunRecord
from dota_draft.studies.ablation.contrasts import Contrast, contrasts
from dota_draft.studies.ablation.sample_noise import Trained, sample_variance
from dota_draft.studies.record import AblationRecord, CellRecord
from dota_draft.studies.statistics import Effect, judged
from dota_draft.words import command, merged

Weights = Mapping[str, float]  # by arm


@dataclass(frozen=True)
class View:
    """What a report asks for besides the study's own definition."""

    snapshot: str | None = None  # for figures that overlay arms. Default: the largest
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # changed for every arm
    arm: str | None = None  # whose movers are shown. Default: the leader
    changes: Sequence[str] = ()  # the overrides that make it differ from the study's own report


class Part(NamedTuple):
    """One part of the held-out matches, in a breakdown such as `by=rank`."""

    by: str
    place: int
    label: str


@dataclass
class Replicate:
    """An arm with one seed: one run, or one for each fold.

    A measurement that its runs lack is taken from their saved models when it is first asked for.
    """

    store: Store
    evaluator: Evaluator
    runs: list[RunRecord]
    eval_sets: list[EvalSet]
    diagnostics: Diagnostics
    samples: list[str | None]  # a hash of the training matches of each run
    _readings: dict[str, list[Reading]] = field(default_factory=dict, init=False)
    _blocks: dict[str, Blocks | None] = field(default_factory=dict, init=False)
    combined = staticmethod(Blocks.joined)  # the blocks of its folds

    @property
    def run(self) -> RunRecord:
        """Its only run, or the first fold's run."""
        return self.runs[0]

    @cached_property
    def training_sample(self) -> tuple[Any, ...]:
        """A value that is equal for arms with the same training matches. Older records fall back on their settings."""
        if None not in self.samples:
            return tuple(self.samples)
        return self.run.snapshot_hash, *(self.run.settings.get(key) for key in keys_of(Selection))

    def readings(self, measurement: Measurement) -> list[Reading]:
        """One for each run."""
        key = digest(measurement.node, measurement.by)
        if key not in self._readings:
            both = zip(self.runs, self.eval_sets, strict=True)
            self._readings[key] = [
                self.evaluator.reading(self.store, run, eval_set, measurement) for run, eval_set in both
            ]
        return self._readings[key]

    def codes(self, measurement: Measurement) -> tuple[str, ...]:
        """The version of the code behind each of its readings."""
        return tuple(reading.code for reading in self.readings(measurement))

    def measured(self, measurement: Measurement) -> list[Measured]:
        return [reading.result for reading in self.readings(measurement)]

    @cached_property
    def has_worth(self) -> bool:
        """False for a run of an earlier release whose model or matches are no longer here to measure."""
        try:
            return bool(self.readings(WORTH))
        except UserError:
            return False

    @property
    def losses(self) -> StateLosses:
        """Of `run`."""
        return StateLosses(**self.measured(LOSSES)[0])

    @property
    def pair_diagnostics(self) -> PairDiagnostics:
        """Of `run`."""
        return cast(PairDiagnostics, self.measured(pair_diagnostics(self.diagnostics))[0])

    def measure(self, name: str) -> Measure:
        """The measure of that name, with this arm's `diagnostics` settings."""
        return find_measure(name, self.diagnostics)

    def blocks(self, name: str, part: Part | None = None) -> Blocks | None:
        """The measure's blocks over all folds. None if the measure is undefined."""
        if part:
            return self.blocks_by(name, part.by).get(part)
        if name not in self._blocks:
            measure = self.measure(name)
            folds = [measure.read(measured) for measured in self.measured(measure.measurement)]
            self._blocks[name] = None if None in folds else self.combined(cast(list[Blocks], folds))
        return self._blocks[name]

    def blocks_by(self, name: str, by: str) -> dict[Part, Blocks]:
        """For each part of the matches in which the measure is defined."""
        measure, found = self.measure(name), dict[Part, list[Blocks]]()
        for measured in self.measured(measure.measurement.in_parts(by)):
            for place, label, blocks in measure.read_parts(measured, by):
                if blocks:
                    found.setdefault(Part(by, place, label), []).append(blocks)
        return {part: self.combined(folds) for part, folds in sorted(found.items())}


def _agree_on_code(replicates: list[Replicate], measurement: Measurement) -> None:
    """If only some runs could be measured again, use for all of them the newest code version that they share."""
    for fold in range(len(replicates[0].runs)):
        if len({replicate.codes(measurement)[fold] for replicate in replicates}) == 1:
            continue
        stored = [
            list(stored_readings(each.store, each.runs[fold], each.eval_sets[fold], measurement)) for each in replicates
        ]
        for code in (reading.code for reading in stored[0]):
            alike = [next((reading for reading in readings if reading.code == code), None) for readings in stored]
            if None not in alike:
                for replicate, reading in zip(replicates, cast(list[Reading], alike), strict=True):
                    replicate.readings(measurement)[fold] = reading
                break


class Compared(NamedTuple):
    contrast: Contrast
    measure: str
    part: Part | None  # None for all the matches
    effect: Effect


class PairedArms:
    """A study's FINISHED runs. Any measure that they lack is taken from their saved models."""

    split, reader = "val", ""  # the split that `report` asked for, and the name under which a test split is read
    replicate_class = Replicate

    def __init__(self, store: Store, record: AblationRecord, parent_id: str | None, view: View) -> None:
        self.store, self.record, self.parent_id, self.view = store, record, parent_id, view
        self.definition, self.changes = record.definition, view.changes
        stored = store.runs_by_id([cell.run_id for cell in record.cells if cell.run_id])
        finished = {run_id: run for run_id, run in stored.items() if run.finished}
        self.missing = [cell for cell in record.cells if cell.run_id not in finished]
        self.runs = self._replicates(finished)
        if not self.runs:
            raise UserError(f"No run of '{self.definition.name}' has finished. Repeat: {record.command}")
        self.arms = {arm.name: arm for arm in record.arms if arm.name in self.runs}
        self._read()
        shown = [arm for arm in self.arms.values() if arm.snapshot == view.snapshot] or list(self.arms.values())
        self.snapshot = max(shown, key=lambda arm: self.training_matches(arm.name)).snapshot

    def _replicates(self, finished: dict[str, RunRecord]) -> dict[str, dict[int, Replicate]]:
        """By arm, then seed. A seed counts only if all of its folds have finished."""
        folds: dict[str, dict[int, list[CellRecord]]] = {arm.name: {} for arm in self.record.arms}
        for cell in self.record.cells:
            folds[cell.arm].setdefault(cell.seed, []).append(cell)
        found, evaluator = dict[str, dict[int, Replicate]](), Evaluator(reader=self.reader)
        for arm in self.record.arms:
            diagnostics = arm.diagnostics.changed(self.view.diagnostics)
            for seed, cells in folds[arm.name].items():
                runs = [finished[cell.run_id] for cell in cells if cell.run_id in finished]
                if len(runs) == len(cells):
                    eval_sets, samples = [cell.eval_set for cell in cells], [cell.sample for cell in cells]
                    replicate = self.replicate_class(self.store, evaluator, runs, eval_sets, diagnostics, samples)
                    found.setdefault(arm.name, {})[seed] = replicate
        return found

    def _read(self) -> None:
        """Take or read every measurement, in such a way that runs on the same matches can be paired."""
        partners = defaultdict[str, list[Replicate]](list)
        asked: dict[str, Measurement] = {}
        # Models with inputs go first: they choose among snapshots of the same matches, and the others follow.
        in_turn = sorted((replicate for *_, replicate in self.each_replicate()), key=lambda each: not each.run.inputs)
        for replicate in in_turn:  # one model at a time, so that each is loaded once
            for measurement in self.measurements(replicate):
                replicate.readings(measurement)
                question = digest(measurement.node, measurement.by, [each.identity for each in replicate.eval_sets])
                partners[question].append(replicate)
                asked[question] = measurement
        for question, replicates in partners.items():
            _agree_on_code(replicates, asked[question])

    def measurements(self, replicate: Replicate) -> list[Measurement]:
        asked = measurements_for(self.definition.measures, replicate.diagnostics, self.definition.by)
        usual = [each for each in usual_measurements(replicate.diagnostics) if each != WORTH or replicate.has_worth]
        return [*usual, *asked]

    def each_replicate(self) -> Iterator[tuple[str, int, Replicate]]:
        return ((arm, seed, replicate) for arm, seeds in self.runs.items() for seed, replicate in seeds.items())

    def runs_of(self, arm: str) -> list[RunRecord]:
        return [run for replicate in self.runs[arm].values() for run in replicate.runs]

    @property
    def all_runs(self) -> list[RunRecord]:
        return [run for arm in self.runs for run in self.runs_of(arm)]

    def first(self, arm: str) -> Replicate:
        """The arm with its first seed."""
        return next(iter(self.runs[arm].values()))

    def advice_record(self, arm: str) -> PairDiagnostics:
        """The advice diagnostics of the arm's first seed, for `dota_draft.evaluation.figures`."""
        return self.first(arm).pair_diagnostics

    def training_matches(self, arm: str) -> int:
        return self.advice_record(arm)["training"]["matches"]

    def measure_named(self, name: str) -> Measure:
        """The direction of a user's measure is stored with its values, so that its code need not be here."""
        measure = find_measure(name)
        if measure.higher_is_better is not None:
            return measure
        measured = self.first(next(iter(self.runs))).measured(measure.measurement)[0]
        return measure.directed(measured.get(DIRECTION))

    @cached_property
    def measures(self) -> list[Measure]:
        return [self.measure_named(name) for name in self.definition.measures]

    @property
    def measure(self) -> Measure:
        """The measure that ranks the arms."""
        return self.measures[0]

    def margin(self, measure: str) -> float:
        return self.definition.advice_margin if find_measure(measure).kind == "gain" else self.definition.margin

    def report_command(self, *words: str) -> str:
        """The command that makes this report again, changed by `words`."""
        name = self.parent_id[:8] if self.parent_id else self.definition.name
        return command("report", [name, *merged(self.changes, words)])

    def command_with(self, word: str) -> str | None:
        """The command that runs the study with one setting changed. None if no command made it here."""
        if self.imported or not self.parent_id or not self.record.command.startswith("dota-draft "):
            return None
        _, verb, study, *words = shlex.split(self.record.command)
        return command(verb, [study, *merged(words, [word])])

    @property
    def imported(self) -> bool:
        return any(run.imported_from for run in self.all_runs)

    @property
    def can_measure(self) -> bool:
        """Whether its models and matches are here, so that a report can add a measure."""
        return not self.imported and all(name_by_hash(arm.snapshot_hash) for arm in self.arms.values())

    def _on(self, snapshot: str) -> list[Replicate]:
        """Each arm that is judged on that snapshot, with its first seed."""
        return [self.first(name) for name, arm in self.arms.items() if arm.snapshot == snapshot]

    @property
    def trained_elsewhere(self) -> str:
        """Under `eval_snapshot`, the snapshots that the arms shown trained on. Otherwise empty."""
        shown = self._on(self.snapshot)
        if all(each.run.snapshot_hash == each.eval_sets[0].snapshot_hash for each in shown):
            return ""
        return ", ".join(sorted({each.run.trained_on for each in shown}))

    def held_out_matches(self, snapshot: str | None = None) -> int:
        """How many matches judge the arms on a snapshot, by default the one shown. It counts all folds."""
        folds = self._on(snapshot or self.snapshot)[0].measured(LOSSES)
        return sum(sum(losses["block_sizes"]) for losses in folds)

    def _source(self, matches: int, part: str, snapshot: str) -> str:
        source = held_out_words(matches, part, self.record.snapshots[snapshot])
        elsewhere = snapshot == self.snapshot and self.trained_elsewhere
        return f"{source}, after training on {elsewhere}" if elsewhere else source

    def source_on(self, snapshot: str) -> str:
        """The matches that judge the arms on that snapshot, in words."""
        folds, split = self.definition.folds, self._on(snapshot)[0].eval_sets[0].split
        return self._source(self.held_out_matches(snapshot), f"{folds} folds" if folds else split, snapshot)

    @property
    def source(self) -> str:
        return self.source_on(self.snapshot)

    @property
    def first_fold_source(self) -> str:
        """Like `source`, for figures that show only the first fold."""
        if not self.definition.folds:
            return self.source
        matches = sum(self._on(self.snapshot)[0].losses.block_sizes)
        return self._source(matches, f"the first of {self.definition.folds} folds", self.snapshot)

    def effect(self, weights: Weights, measure: str, part: Part | None = None, lead: bool = False) -> Effect | None:
        """A weighted sum of arms, over their shared seeds. None if it is undefined, or the arms were measured
        differently.

        With `lead`, a log loss is replaced by the constant forecast's log loss minus the arm's.
        """
        seeds = sorted(set.intersection(*(set(self.runs.get(arm, ())) for arm in weights)))
        replicates = [self.runs[arm][seed] for arm in weights for seed in seeds]
        if len({tuple(each.identity for each in replicate.eval_sets) for replicate in replicates}) > 1:
            raise UserError(f"Runs of {' and '.join(weights)} were scored on different matches, and cannot be paired.")
        found = [replicate.blocks(measure, part) for replicate in replicates]
        values = [each.values for each in found if each]
        measurements = [replicate.measure(measure).measurement for replicate in replicates]
        ways = [(each, replicate.codes(each)) for replicate, each in zip(replicates, measurements, strict=True)]
        counted_alike = all(way == ways[0] for way in ways)
        if not counted_alike or len(values) < len(found) or len({len(each) for each in values}) != 1:
            return None
        by_seed = np.tensordot(list(weights.values()), np.reshape(values, (len(weights), len(seeds), -1)), 1)
        constant = replicates[0].blocks("constant", part) if lead and find_measure(measure).kind == "loss" else None
        effect = Effect.of(constant.values - by_seed if constant else by_seed)
        effect = replace(effect, sequential=self.definition.sequential)
        luck = 0.0
        if len({self.first(arm).training_sample for arm in weights}) > 1:
            trained = [self._trained(arm, weight, measure, part) for arm, weight in weights.items()]
            luck = sample_variance(effect, cast(Blocks, found[0]).sizes.sum(), trained)
        return (effect.over_folds() if self.definition.folds else effect).widened(luck)

    def _trained(self, arm: str, weight: float, measure: str, part: Part | None) -> Trained:
        first, lead = self.first(arm), None
        if find_measure(measure).kind == "loss":
            constant, own = first.blocks("constant", part), first.blocks(measure, part)
            lead = (constant - own).values if constant and own else None
        return Trained(weight, first.training_sample, self.training_matches(arm), first.losses.quality["5v5"], lead)

    def lead(self, arm: str, measure: str, part: Part | None = None) -> Effect | None:
        """How far an arm beats a simple rival: the constant for log loss, a ranker for advice.

        Other measures are unchanged.
        """
        return self.effect({arm: 1}, measure, part, lead=True)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return contrasts(self.definition, self.record.arms)

    def compared(self, family: Iterable[tuple[Contrast, str, Part | None]]) -> list[Compared]:
        """Each contrast on its measure and part, where it can be made. The verdicts are corrected together."""
        made = [
            Compared(contrast, measure, part, effect)
            for contrast, measure, part in family
            if (effect := self.effect(contrast.weights, measure, part))
        ]
        effects = judged([each.effect for each in made], [self.margin(each.measure) for each in made])
        return [each._replace(effect=effect) for each, effect in zip(made, effects, strict=True)]

    @cached_property
    def planned(self) -> list[Compared]:
        """Every contrast on every measure, over all the matches."""
        return self.compared(product(self.contrasts, self.definition.measures, [None]))
