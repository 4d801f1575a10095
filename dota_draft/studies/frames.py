"""An ablation's results as polars frames. Figures, reports and notebooks read nothing else."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import Comparison
from dota_draft.evaluation.measurements import Measurement, pair_diagnostics, replay_score, usual_measurements
from dota_draft.evaluation.measures import GAINS, STATE_NAMES, SUMMARIES, Blocks, find_measure, measurements_for
from dota_draft.evaluation.record import AdviceRecord
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.runs.config import keys_of
from dota_draft.runs.measuring import Exam, Examiner
from dota_draft.studies.contrasts import Contrast, contrasts
from dota_draft.studies.record import AblationRecord, Arm, CellRecord
from dota_draft.studies.replicates import Part, Replicate
from dota_draft.studies.statistics import Effect, verdicts
from dota_draft.tracking.library import StoredRun
from dota_draft.tracking.store import Store, store_errors
from dota_draft.words import command

CURVES = {
    "own_mask": "curve/log_loss/own_mask",
    "1v1": "curve/log_loss/1v1",
    "5v5": "curve/log_loss/5v5",
    "training": "train/log_loss",
}
_NOISE = dict.fromkeys(("value", "low", "high", "seed_margin", "match_margin"), pl.Float64) | {"seeds": pl.Int64}
_VERDICT = {"verdict": pl.String, "adjusted_p": pl.Float64, "by_seed": pl.List(pl.Float64)}


def _noise(effect: Effect) -> tuple[float | None, ...]:
    return effect.value, *effect.interval, effect.seed_margin, effect.match_margin, len(effect.by_seed)


def _frame(rows: Any, schema: Any) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema, orient="row", infer_schema_length=None)


def _text(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


def first_diagnostics(run: StoredRun) -> Diagnostics:
    """Those that the run was judged with when it was trained."""
    return Diagnostics(
        **{key: json.loads(run.data.params[f"diagnostics.{key}"].lower()) for key in keys_of(Diagnostics)}
    )


class AblationResults:
    """Only FINISHED runs count. docs/studies.md lists each frame's columns."""

    def __init__(
        self,
        store: Store,
        record: AblationRecord,
        parent_id: str | None,
        snapshot: str | None = None,
        diagnostics: Mapping[str, Any] | None = None,
        changes: Sequence[str] = (),
    ) -> None:
        """`diagnostics` changes those settings for every arm. `changes` are the words that judge the study afresh."""
        self.changes = list(changes)
        self.report_command = command("report", [parent_id[:8] if parent_id else record.definition.name, *changes])
        self._store, self.record, self.definition, self.parent_id = store, record, record.definition, parent_id
        self._examiner, self._changes = Examiner(), diagnostics or {}
        arms, cells = {arm.name: arm for arm in record.arms}, dict[tuple[str, int], list[CellRecord]]()
        for cell in record.cells:
            cells.setdefault((cell.arm, cell.seed), []).append(cell)
        self.runs: dict[str, dict[int, Replicate]] = {name: {} for name in arms}  # by arm, then seed
        self.missing: list[CellRecord] = []
        for (arm, seed), folds in cells.items():
            if replicate := self._replicate(arms[arm], folds):
                self.runs[arm][seed] = replicate
        self.runs = {arm: seeds for arm, seeds in self.runs.items() if seeds}
        if not self.runs:
            raise UserError(f"No run of '{self.definition.name}' has finished. Repeat: {record.command}")
        self.arms = {name: arm for name, arm in arms.items() if name in self.runs}
        for _, _, replicate in self._each_replicate():  # one model at a time, so that each is loaded once
            for measurement in self._measurements(replicate):
                replicate.readings(measurement)
        # Figures that overlay arms show one snapshot: the one asked for, else the largest.
        shown = [arm for arm in self.arms.values() if arm.snapshot == snapshot] or list(self.arms.values())
        self.snapshot = max(shown, key=lambda arm: self.training_matches(arm.name)).snapshot

    def _replicate(self, arm: Arm, cells: Sequence[CellRecord]) -> Replicate | None:
        """None unless every fold has finished."""
        runs = []
        for cell in cells:
            run = self._store.client.get_run(cell.run_id) if cell.run_id else None
            if run and run.info.status == "FINISHED" and run.info.lifecycle_stage == "active":
                runs.append(run)
            else:
                self.missing.append(cell)
        if len(runs) < len(cells):
            return None
        exams = [cell.exam or Exam(arm.snapshot, arm.snapshot_hash, "val") for cell in cells]
        diagnostics = replace(arm.diagnostics or first_diagnostics(runs[0]), **self._changes)
        return Replicate(self._store, self._examiner, runs, exams, diagnostics)

    def _measurements(self, replicate: Replicate) -> list[Measurement]:
        asked = measurements_for(self.definition.measures, replicate.diagnostics, self.definition.by)
        return [*usual_measurements(replicate.diagnostics), *asked]

    def _each_replicate(self) -> Iterator[tuple[str, int, Replicate]]:
        return ((arm, seed, replicate) for arm, seeds in self.runs.items() for seed, replicate in seeds.items())

    def first(self, arm: str) -> Replicate:
        """The arm with its first seed."""
        return next(iter(self.runs[arm].values()))

    def advice_record(self, arm: str) -> AdviceRecord:
        """Of the arm's first seed, for `dota_draft.evaluation.figures`."""
        return self.first(arm).advice

    def training_matches(self, arm: str) -> int:
        return self.advice_record(arm)["training"]["matches"]

    def margin(self, measure: str) -> float:
        return self.definition.advice_margin if find_measure(measure).kind == "gain" else self.definition.margin

    def _measured(self, replicate: Replicate) -> list[str]:
        """The study's measures, and every other that their records give for nothing."""
        taken = self._measurements(replicate)
        others = [
            name
            for name in ("constant", *SUMMARIES, *STATE_NAMES, *GAINS)
            if replicate.measure(name).measurement in taken
        ]
        return list(dict.fromkeys([*others, *self.definition.measures]))

    def effect(
        self,
        weights: dict[str, float],
        measure: str,
        minus_constant: bool = False,
        part: tuple[str, Part] | None = None,
    ) -> Effect | None:
        """A weighted sum of arms, over the seeds that all of them have. None if it is undefined.

        `part` is a breakdown and one of its parts, such as those of `by=rank`.
        """
        seeds = sorted(set.intersection(*(set(self.runs.get(arm, ())) for arm in weights)))
        replicates = [self.runs[arm][seed] for arm in weights for seed in seeds]
        if len({replicate.matches for replicate in replicates}) > 1:
            raise UserError(f"Runs of {' and '.join(weights)} were scored on different matches, and cannot be paired.")

        def blocks(replicate: Replicate, name: str) -> Blocks | None:
            return replicate.blocks_by(name, part[0]).get(part[1]) if part else replicate.blocks(name)

        found = [blocks(replicate, measure) for replicate in replicates]
        values = [each.values for each in found if each]
        measurements = [replicate.measure(measure).measurement for replicate in replicates]
        counted_alike = all(measurement == measurements[0] for measurement in measurements)
        if not counted_alike or len(values) < len(found) or len({len(each) for each in values}) != 1:
            return None
        by_seed = np.tensordot(list(weights.values()), np.reshape(values, (len(weights), len(seeds), -1)), 1)
        constant = blocks(replicates[0], "constant") if minus_constant else None
        effect = Effect.of(by_seed - constant.values if constant else by_seed)
        return effect.over_folds() if self.definition.folds else effect

    def lead(self, arm: str, measure: str, part: tuple[str, Part] | None = None) -> Effect | None:
        """Over the trivial rival: the constant in log loss, and a ranker in advice. Any other measure is as it is."""
        is_loss = find_measure(measure).kind == "loss"
        effect = self.effect({arm: 1}, measure, is_loss, part)
        return effect.negated() if effect and is_loss else effect

    @cached_property
    def scores(self) -> pl.DataFrame:
        """Every measure of every seed, and `constant` for the constant forecast."""
        rows = (
            (self.arms[arm].snapshot, arm, seed, replicate.run.info.run_id, measure, blocks.mean)
            for arm, seed, replicate in self._each_replicate()
            for measure in self._measured(replicate)
            if (blocks := replicate.blocks(measure))
        )
        return _frame(rows, ["snapshot", "arm", "seed", "run_id", "measure", "value"])

    @cached_property
    def leaderboard(self) -> pl.DataFrame:
        """Means over seeds. Within a snapshot, the best arm on the first measure comes first."""
        means = self.scores.group_by("arm", "measure").agg(pl.col("value").mean())
        mean, measures, rows = {row[:2]: row[2] for row in means.rows()}, self.definition.measures, []
        columns = list(dict.fromkeys([*measures, "constant"]))
        for arm, seeds in self.runs.items():
            seconds = np.mean([run.data.metrics["train/seconds"] for each in seeds.values() for run in each.runs])
            place = self.arms[arm].snapshot, self.training_matches(arm), arm
            rows.append((*place, len(seeds), *(mean.get((arm, measure)) for measure in columns), seconds))
        frame = _frame(rows, ["snapshot", "training_matches", "arm", "seeds", *columns, "train_seconds"])
        frame = frame.with_columns(pl.col(columns).cast(pl.Float64))
        size = pl.col("training_matches").max().over("snapshot")
        badness = pl.col(measures[0]) * find_measure(measures[0]).badness
        return frame.sort(size, "snapshot", badness, nulls_last=True, maintain_order=True)

    @property
    def ranking(self) -> list[str]:
        """The arms on the snapshot shown, best first."""
        return self.leaderboard.filter(snapshot=self.snapshot)["arm"].to_list()

    @cached_property
    def gains(self) -> pl.DataFrame:
        """Each arm's `lead`, on the study's measures and on every gain from advice that was taken."""
        rows = []
        for name, arm in self.arms.items():
            gains = [measure for measure in self._measured(self.first(name)) if measure in GAINS]
            for measure in dict.fromkeys([*self.definition.measures, *gains]):
                if lead := self.lead(name, measure):
                    rows.append((arm.snapshot, name, measure, *_noise(lead)))
        return _frame(rows, _text("snapshot", "arm", "measure") | _NOISE)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return contrasts(self.definition, self.record.arms)

    def _judged(self, found: Sequence[tuple[tuple[str, ...], Effect]]) -> list[tuple[Any, ...]]:
        """Rows for one family of effects, each of whose names ends in its measure."""
        judged = verdicts([effect for _, effect in found], [self.margin(names[-1]) for names, _ in found])
        return [
            (*names, *_noise(effect), *verdict, effect.by_seed)
            for (names, effect), verdict in zip(found, judged, strict=True)
        ]

    @cached_property
    def effects(self) -> pl.DataFrame:
        """Every contrast on every measure. All of them together are the family that verdicts are corrected over."""
        found = [
            ((contrast.snapshot, contrast.kind, contrast.name, measure), effect)
            for contrast in self.contrasts
            for measure in self.definition.measures
            if (effect := self.effect(contrast.weights, measure))
        ]
        return _frame(self._judged(found), _text("snapshot", "kind", "contrast", "measure") | _NOISE | _VERDICT)

    def _parts(self, arm: str) -> Iterator[tuple[str, tuple[str, Part], Blocks]]:
        for by in self.definition.by:
            for measure in self.definition.measures:
                for part, blocks in self.first(arm).blocks_by(measure, by).items():
                    yield measure, (by, part), blocks

    @cached_property
    def breakdown(self) -> pl.DataFrame:
        """As `gains`, for each part of the matches in each of the study's `by`."""
        rows = [
            (arm.snapshot, by, label, round(blocks.sizes.sum()), name, measure, *_noise(lead))
            for name, arm in self.arms.items()
            for measure, (by, (place, label)), blocks in self._parts(name)
            if (lead := self.lead(name, measure, (by, (place, label))))
        ]
        return _frame(rows, _text("snapshot", "by", "part") | {"matches": pl.Int64} | _text("arm", "measure") | _NOISE)

    @cached_property
    def breakdown_effects(self) -> pl.DataFrame:
        """As `effects`, for each part. They are a family of their own."""
        found = [
            ((contrast.snapshot, by, label, contrast.kind, contrast.name, measure), effect)
            for contrast in self.contrasts
            if contrast.weights.keys() <= self.runs.keys()
            for measure, (by, (place, label)), _ in self._parts(next(iter(contrast.weights)))
            if (effect := self.effect(contrast.weights, measure, part=(by, (place, label))))
        ]
        names = _text("snapshot", "by", "part", "kind", "contrast", "measure")
        return _frame(self._judged(found), names | _NOISE | _VERDICT)

    def _curves(self, *names: str) -> pl.DataFrame:
        with store_errors():
            rows = [
                (arm, seed, name, point.step, point.value)
                for arm, seed, replicate in self._each_replicate()
                for name in names
                for point in self._store.client.get_metric_history(replicate.run.info.run_id, CURVES[name])
            ]
        schema = {"arm": pl.String, "seed": pl.Int64, "curve": pl.String, "epoch": pl.Int64, "log_loss": pl.Float64}
        return _frame(rows, schema).sort("epoch", maintain_order=True)

    @cached_property
    def curves(self) -> pl.DataFrame:
        return self._curves(*CURVES)

    @cached_property
    def rises(self) -> pl.DataFrame:
        """Arms whose validation curve, averaged over seeds, ends more than the margin above its lowest point."""
        loss, curve = pl.col("log_loss"), self._curves("own_mask")
        means = curve.group_by("arm", "epoch", maintain_order=True).agg(loss.mean())
        ends = means.group_by("arm", maintain_order=True).agg(
            best_epoch=pl.col("epoch").get(loss.arg_min()),
            last_epoch=pl.col("epoch").last(),
            rise=loss.last() - loss.min(),
        )
        return ends.filter(pl.col("rise") > self.definition.margin)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """A row for each decile of prediction. `error` and `noise` are of the whole state."""
        rows = (
            (arm, seed, state, *decile, quality["calibration_error"], quality["calibration_noise"])
            for arm, seed, replicate in self._each_replicate()
            for state, quality in replicate.losses.quality.items()
            for decile in zip(quality["bin_matches"], quality["bin_predicted"], quality["bin_observed"], strict=True)
        )
        return _frame(rows, ["arm", "seed", "state", "matches", "predicted", "observed", "error", "noise"])

    def _comparisons(self, replicate: Replicate) -> Iterator[tuple[str, str, Comparison, dict[str, float | None]]]:
        """Each defined score of advice: its context, the split counted, the rankers, and their partial Spearmans."""
        for reading in replicate.readings(pair_diagnostics(replicate.diagnostics)):
            for context, results in reading.record["pairs"].items():
                for counted in ("held_out", "training"):
                    if results[counted]["top_five"]:
                        yield context, counted, results[counted]["top_five"], results[counted]["partial_spearman"]
        if replay_score(replicate.diagnostics) in self._measurements(replicate):
            for reading in replicate.readings(replay_score(replicate.diagnostics)):
                if reading.record["picks"]:
                    yield "replay", "held_out", reading.record["picks"]["all"], {}

    @cached_property
    def advice(self) -> pl.DataFrame:
        """Every ranker in every run's diagnostics, with intervals for match noise alone."""
        rows = []
        for arm, seed, replicate in self._each_replicate():
            for score, counted, comparison, spearman in self._comparisons(replicate):
                for ranker, standing in comparison["rankers"].items():
                    gain, rivals = standing["gain"], (standing["over_hidden"], standing["over_shrunk"])
                    leads = gain["value"], gain["low"], gain["high"], *(lead["value"] for lead in rivals)
                    rows.append((arm, seed, score, counted, ranker, standing["score"], *leads, spearman.get(ranker)))
        names = {"arm": pl.String, "seed": pl.Int64} | dict.fromkeys(("context", "counted", "ranker"), pl.String)
        numbers = ("score", "gain", "low", "high", "over_hidden", "over_shrunk", "partial_spearman")
        return _frame(rows, names | dict.fromkeys(numbers, pl.Float64))
