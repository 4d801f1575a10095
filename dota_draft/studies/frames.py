"""An ablation's results as polars frames. Figures, reports and notebooks read nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from mlflow.entities import Run

from dota_draft.errors import UserError
from dota_draft.evaluation.record import AdviceRecord
from dota_draft.studies.contrasts import Contrast, contrasts
from dota_draft.studies.measures import GAINS, STATE_NAMES, SUMMARIES, Scores, badness
from dota_draft.studies.record import AblationRecord, read_scores
from dota_draft.studies.statistics import Effect, verdicts
from dota_draft.tracking.store import Store, store_errors

CURVES = {
    "own_mask": "curve/log_loss/own_mask",
    "1v1": "curve/log_loss/1v1",
    "5v5": "curve/log_loss/5v5",
    "training": "train/log_loss",
}
_NOISE = dict.fromkeys(("value", "low", "high", "seed_margin", "match_margin"), pl.Float64) | {"seeds": pl.Int64}


@dataclass(frozen=True)
class ArmRun:
    run: Run
    scores: Scores


def _noise(effect: Effect) -> tuple[float | None, ...]:
    return effect.value, *effect.interval, effect.seed_margin, effect.match_margin, len(effect.by_seed)


def _frame(rows: Any, schema: Any) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema, orient="row", infer_schema_length=None)


class AblationResults:
    """Only FINISHED runs count. docs/studies.md lists each frame's columns."""

    def __init__(self, store: Store, record: AblationRecord, parent_id: str | None, snapshot: str | None) -> None:
        self._store, self.record, self.definition, self.parent_id = store, record, record.definition, parent_id
        self.runs: dict[str, dict[int, ArmRun]] = {arm.name: {} for arm in record.arms}  # by arm, then seed
        for cell in record.cells:
            run = store.client.get_run(cell.run_id) if cell.run_id else None
            if run and run.info.status == "FINISHED" and run.info.lifecycle_stage == "active":
                self.runs[cell.arm][cell.seed] = ArmRun(run, read_scores(store, run))
        self.missing = [cell for cell in record.cells if cell.seed not in self.runs[cell.arm]]
        self.runs = {arm: runs for arm, runs in self.runs.items() if runs}
        if not self.runs:
            raise UserError(f"No run of '{self.definition.name}' has finished. Repeat: {record.command}")
        self.arms = {arm.name: arm for arm in record.arms if arm.name in self.runs}
        # Figures that overlay arms show one snapshot: the one asked for, else the largest.
        shown = [arm for arm in self.arms.values() if arm.snapshot == snapshot] or list(self.arms.values())
        self.snapshot = max(shown, key=lambda arm: self.advice_record(arm.name)["training"]["matches"]).snapshot

    def _each_run(self) -> Iterator[tuple[str, int, ArmRun]]:
        return ((arm, seed, run) for arm, runs in self.runs.items() for seed, run in runs.items())

    def advice_record(self, arm: str) -> AdviceRecord:
        """Of the arm's first seed, for `dota_draft.evaluation.figures`."""
        return next(iter(self.runs[arm].values())).scores.advice

    def margin(self, measure: str) -> float:
        return self.definition.advice_margin if measure in GAINS else self.definition.margin

    def effect(self, weights: dict[str, float], measure: str, minus_constant: bool = False) -> Effect | None:
        """A weighted sum of arms, over the seeds that all of them have. None if it is undefined."""
        seeds = sorted(set.intersection(*(set(self.runs.get(arm, ())) for arm in weights)))
        scores = [[self.runs[arm][seed].scores for seed in seeds] for arm in weights]
        if len({score.matches for row in scores for score in row}) > 1:
            raise UserError(f"Runs of {' and '.join(weights)} were scored on different matches, and cannot be paired.")
        blocks = [[score.blocks(measure) for score in row] for row in scores]
        counted_alike = len({score.counting(measure) for row in scores for score in row}) == 1
        if not counted_alike or any(values is None for row in blocks for values in row):
            return None
        values = np.tensordot(list(weights.values()), np.array(blocks), 1)
        return Effect.of(values - scores[0][0].blocks("constant") if minus_constant else values)

    @cached_property
    def scores(self) -> pl.DataFrame:
        """Every measure of every run, and `constant` for the constant forecast."""
        rows = (
            (self.arms[arm].snapshot, arm, seed, run.run.info.run_id, measure, blocks.mean())
            for arm, seed, run in self._each_run()
            for measure in ("constant", *SUMMARIES, *STATE_NAMES, *GAINS)
            if (blocks := run.scores.blocks(measure)) is not None
        )
        return _frame(rows, ["snapshot", "arm", "seed", "run_id", "measure", "value"])

    @cached_property
    def leaderboard(self) -> pl.DataFrame:
        """Means over seeds. Within a snapshot, the best arm on the first measure comes first."""
        means = self.scores.group_by("arm", "measure").agg(pl.col("value").mean())
        mean, measures, rows = {row[:2]: row[2] for row in means.rows()}, self.definition.measures, []
        columns = [*measures, "constant"]
        for arm, runs in self.runs.items():
            seconds = np.mean([run.run.data.metrics["train/seconds"] for run in runs.values()])
            place = self.arms[arm].snapshot, self.advice_record(arm)["training"]["matches"], arm
            rows.append((*place, len(runs), *(mean.get((arm, measure)) for measure in columns), seconds))
        frame = _frame(rows, ["snapshot", "training_matches", "arm", "seeds", *columns, "train_seconds"])
        frame = frame.with_columns(pl.col(columns).cast(pl.Float64))
        order = "training_matches", "snapshot", pl.col(measures[0]) * badness(measures[0])
        return frame.sort(*order, nulls_last=True, maintain_order=True)

    @property
    def ranking(self) -> list[str]:
        """The arms on the snapshot shown, best first."""
        return self.leaderboard.filter(snapshot=self.snapshot)["arm"].to_list()

    @cached_property
    def gains(self) -> pl.DataFrame:
        """Each arm's lead over the trivial rival: the constant in log loss, the baseline tier list in advice."""
        rows = []
        for arm in self.arms.values():
            for measure in dict.fromkeys([*self.definition.measures, *GAINS]):
                if effect := self.effect({arm.name: 1}, measure, minus_constant=measure not in GAINS):
                    lead = effect if measure in GAINS else effect.negated()
                    rows.append((arm.snapshot, arm.name, measure, *_noise(lead)))
        return _frame(rows, dict.fromkeys(("snapshot", "arm", "measure"), pl.String) | _NOISE)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return contrasts(self.definition, self.record.arms)

    @cached_property
    def effects(self) -> pl.DataFrame:
        """Every contrast on every measure. All of them together are the family that verdicts are corrected over."""
        found = [
            (contrast, measure, effect)
            for contrast in self.contrasts
            for measure in self.definition.measures
            if (effect := self.effect(contrast.weights, measure))
        ]
        judged = verdicts([effect for *_, effect in found], [self.margin(measure) for _, measure, _ in found])
        rows = (
            (contrast.snapshot, contrast.kind, contrast.name, measure, *_noise(effect), *verdict, effect.by_seed)
            for (contrast, measure, effect), verdict in zip(found, judged, strict=True)
        )
        names = dict.fromkeys(("snapshot", "kind", "contrast", "measure"), pl.String)
        ending = {"verdict": pl.String, "adjusted_p": pl.Float64, "by_seed": pl.List(pl.Float64)}
        return _frame(rows, names | _NOISE | ending)

    def _curves(self, *names: str) -> pl.DataFrame:
        with store_errors():
            rows = [
                (arm, seed, name, point.step, point.value)
                for arm, seed, run in self._each_run()
                for name in names
                for point in self._store.client.get_metric_history(run.run.info.run_id, CURVES[name])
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
            for arm, seed, run in self._each_run()
            for state, quality in run.scores.losses.quality.items()
            for decile in zip(quality["bin_matches"], quality["bin_predicted"], quality["bin_observed"], strict=True)
        )
        return _frame(rows, ["arm", "seed", "state", "matches", "predicted", "observed", "error", "noise"])

    @cached_property
    def advice(self) -> pl.DataFrame:
        """Every ranker in every run's diagnostics, with intervals for match noise alone."""
        rows = []
        for arm, seed, run in self._each_run():
            for score, counted, comparison, spearman in run.scores.comparisons():
                for ranker, standing in comparison["rankers"].items():
                    gain, rivals = standing["gain"], (standing["over_hidden"], standing["over_shrunk"])
                    leads = gain["value"], gain["low"], gain["high"], *(lead["value"] for lead in rivals)
                    rows.append((arm, seed, score, counted, ranker, standing["score"], *leads, spearman.get(ranker)))
        names = {"arm": pl.String, "seed": pl.Int64} | dict.fromkeys(("context", "counted", "ranker"), pl.String)
        numbers = ("score", "gain", "low", "high", "over_hidden", "over_shrunk", "partial_spearman")
        return _frame(rows, names | dict.fromkeys(numbers, pl.Float64))
