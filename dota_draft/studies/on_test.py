"""`report STUDY split=test`: a study's saved models, judged on the test split by the study's own contrasts."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import LOSSES
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import BY_STUDY, EvalSet, question_of, record_test_reading
from dota_draft.store.client import Store
from dota_draft.store.record import RunRecord
from dota_draft.studies.ablation.pairing import Replicate, View
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.record import AblationRecord

_READ_TAG = "test_split_read"  # the experiment gets one such tag per reading, which stays if the study is deleted


class _OnTheSameMatches(Replicate):
    """The models of all folds are judged on the one test split, so their scores are averaged."""

    combined = staticmethod(Blocks.averaged)


def _moved_to_test(record: AblationRecord) -> AblationRecord:
    """Under `eval_snapshot`, it is the test split of that snapshot."""
    cells = [
        cell.model_copy(update={"eval_set": replace(cell.eval_set, split="test", fold=None)}) for cell in record.cells
    ]
    definition = record.definition.model_copy(update={"folds": None})
    return record.model_copy(update={"cells": cells, "definition": definition})


class ResultsOnTest(AblationResults):
    """Making one reads the test split, and records that it did."""

    split = "test"
    replicate_class = _OnTheSameMatches

    def __init__(self, store: Store, record: AblationRecord, parent_id: str | None, view: View) -> None:
        self._own_record, self.folds = record, record.definition.folds
        self.reader = f"{BY_STUDY} {record.definition.name} {(parent_id or '')[:8]}".strip()
        self._eval_sets = {arm.snapshot: EvalSet(arm.snapshot, arm.snapshot_hash, "test") for arm in record.arms}
        judging = record.definition.model_dump(exclude={"movers"}), view.diagnostics
        reading = digest([cell.run_id for cell in record.cells], judging)[:12]
        tags = {f"{_tag_of(eval_set)}{reading}" for eval_set in self._eval_sets.values()}
        if not tags <= store.experiment_tags().keys():
            store.require_writable()  # a read-only home could not record the reading
        measured_before = _count_measurements(store, record)
        try:
            super().__init__(store, _moved_to_test(record), parent_id, view)
        except BaseException:
            if _count_measurements(store, record) > measured_before:  # MLflow already shows those scores
                self._count_reading(tags)
            raise
        self._count_reading(tags)
        for _, _, replicate in self.each_replicate():
            for run in replicate.runs:  # those that another study had measured already are not yet marked
                record_test_reading(store, run.id, replicate.eval_sets[0], self.reader)

    def _count_reading(self, tags: set[str]) -> None:
        if tags <= self.store.experiment_tags().keys():
            return
        reading = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by {self.report_command()}"
        if self.parent_id:
            readings = [self.store.run(self.parent_id).test_split_read, reading]
            self.store.tag(self.parent_id, {_READ_TAG: "; ".join(filter(None, readings))})
        self.store.tag_experiment(dict.fromkeys(tags, reading))

    @cached_property
    def on_validation(self) -> AblationResults:
        """The same runs, judged in the same way on the matches that first judged them."""
        view = replace(self.view, changes=[word for word in self.changes if word != "split=test"])
        return AblationResults(self.store, self._own_record, self.parent_id, view)

    @cached_property
    def test_readings(self) -> tuple[int, int]:
        """How often studies have read the test split shown, and how many runs have read it outside any study."""
        eval_set = self._eval_sets[self.snapshot]
        runs = [*self.store.runs(kind="train"), *self.store.runs(deleted=True, kind="train")]
        by_studies = sum(tag.startswith(_tag_of(eval_set)) for tag in self.store.experiment_tags())
        return by_studies, sum(_has_read_alone(run, eval_set) for run in runs)

    def held_out_matches(self, snapshot: str | None = None) -> int:
        return super().held_out_matches(snapshot) // (self.folds or 1)

    def command_with(self, word: str) -> None:
        """No report suggests changing a study once it has seen the test split."""


def _tag_of(eval_set: EvalSet) -> str:
    """The prefix of the experiment's tags that record readings of those matches."""
    return f"{_READ_TAG}.{digest(eval_set.snapshot_hash)[:12]}."


def _count_measurements(store: Store, record: AblationRecord) -> int:
    return sum(len(run.measurements) for run in store.runs_by_id(cell.run_id for cell in record.cells).values())


def _has_read_alone(run: RunRecord, eval_set: EvalSet) -> bool:
    """Whether the run read these test matches outside a study: by `evaluate`, or through another snapshot that has
    them.
    """
    readings = [reading for reading in run.test_split_read.split("; ") if reading.endswith(" UTC")]
    if run.snapshot_hash == eval_set.snapshot_hash and any(reading.startswith("as the ") for reading in readings):
        return True
    return bool(readings) and question_of(eval_set, LOSSES) in {filed.question for filed in run.measurements.values()}
