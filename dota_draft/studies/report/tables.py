"""An ablation's tables, as text."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from dota_draft.evaluation.measures import Measure
from dota_draft.evaluation.picks.rankers import RANKERS
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import NOT_COMPARED
from dota_draft.studies.report.answer import what_settles
from dota_draft.studies.report.parts import ReportTable
from dota_draft.studies.wording import BREAKDOWN_WORDS, capitalised, rival, with_unit

ADVICE = {"enemy": "Top five against one enemy", "teammate": "Top five beside one teammate", "replay": "Replay score"}


def interval(row: dict[str, Any], measure: Measure, signed: bool = True) -> str:
    if row["low"] is None:
        return ""
    return f"[{measure.number(row['low'], signed)}, {measure.number(row['high'], signed)}]"


def _heading(measure: Measure) -> str:
    return f"{with_unit(measure.label, measure)} ({measure.direction})"


def _on(study: AblationResults, snapshot: str) -> str:
    return f" on {snapshot}" if len(study.record.snapshots) > 1 else ""


def standings_table(study: AblationResults) -> ReportTable:
    measure, rows = study.measure, []
    for row in study.standings.rows(named=True):
        needs = what_settles(row["seeds_needed"], row["matches_needed"]) if row["seeds_needed"] else ""
        numbers = measure.number(row["value"]), measure.number(row["gap"]), interval(row, measure)
        rows.append([row["arm"], row["standing"], *numbers, needs])
    header = ["Arm", "Standing", "Mean", "Behind by", "95% interval", "To settle it, about"]
    return ReportTable(f"Against the leader in {_heading(measure)}", header, rows, text_columns=2)


def leaderboard_tables(study: AblationResults) -> Iterator[ReportTable]:
    measures = study.measures
    header = ["Arm", "Seeds", *(capitalised(_heading(measure)) for measure in measures), "Training, s"]
    for board in study.leaderboard.partition_by("snapshot"):
        rows: list[Sequence[object]] = []
        for row in board.rows(named=True):
            means = [measure.number(row[measure.name]) for measure in measures]
            rows.append([row["arm"], row["seeds"], *means, f"{row['train_seconds']:,.1f}"])
        constant = [measure.number(board["constant"][0]) if measure.kind == "loss" else "" for measure in measures]
        if any(constant):
            rows.append(["constant forecast", "", *constant, ""])
        snapshot = board["snapshot"][0]
        title = f"Means of seeds{_on(study, snapshot)}, over {study.held_out_matches(snapshot):,} held-out matches"
        yield ReportTable(title, header, rows)


def _p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if value >= 0.001 else "<0.001"


def _difference_cells(row: dict[str, Any], measure: Measure) -> list[str]:
    margins = measure.number(row["seed_margin"]), measure.number(row["match_margin"])
    difference = measure.number(row["value"], signed=True)
    return [row["verdict"], difference, interval(row, measure), *margins, _p_value(row["adjusted_p"])]


_DIFFERENCE = ["Verdict", "Difference", "95% interval", "± seeds", "± matches", "Adjusted p"]


def effect_tables(study: AblationResults) -> Iterator[ReportTable]:
    """A contrast that could not be made, as with a missing arm, has a row that says so."""
    for effects in study.effects.partition_by("snapshot", "measure"):
        snapshot, measure = effects["snapshot"][0], study.measure_named(effects["measure"][0])
        made, rows = {row["contrast"]: row for row in effects.rows(named=True)}, []
        for contrast in study.contrasts:
            if contrast.name in made:
                rows.append([contrast.name, contrast.kind, *_difference_cells(made[contrast.name], measure)])
            elif contrast.snapshot == snapshot:
                rows.append([contrast.name, contrast.kind, NOT_COMPARED, *("" for _ in _DIFFERENCE[1:])])
        title = f"Differences{_on(study, snapshot)} in {_heading(measure)}"
        yield ReportTable(title, ["Contrast", "Kind", *_DIFFERENCE], rows, text_columns=3)


def breakdown_tables(study: AblationResults, by: str) -> Iterator[ReportTable]:
    part = capitalised(BREAKDOWN_WORDS[by])
    for measure in study.measures:
        here = {"snapshot": study.snapshot, "by": by, "measure": measure.name}
        beaten = rival(measure)
        signed, rows = bool(beaten), []
        for row in study.breakdown.filter(**here).rows(named=True):
            value = measure.number(row["value"], signed)
            rows.append([row["arm"], row["part"], f"{row['matches']:,}", value, interval(row, measure, signed)])
        if rows:
            lead = f"Lead over {beaten} in {with_unit(measure.label, measure)} (higher is better)"
            title = lead if beaten else _heading(measure)
            yield ReportTable(
                capitalised(title), ["Arm", part, "Matches", "Value", "95% interval"], rows, text_columns=2
            )
        differences = study.breakdown_effects.filter(**here).rows(named=True)
        if rows := [[row["contrast"], row["part"], *_difference_cells(row, measure)] for row in differences]:
            yield ReportTable(
                f"Differences in {_heading(measure)}", ["Contrast", part, *_DIFFERENCE], rows, text_columns=3
            )


def _advice_title(study: AblationResults, context: str, arm: str) -> str:
    if context == "replay":
        return f"{ADVICE[context]}, in points"
    record = study.advice_record(arm)
    counted, settings = record["pairs"][context]["held_out"], record["settings"]
    fold = " in the first fold" if study.definition.folds else ""
    return (
        f"{ADVICE[context]}, win rate in %: {counted['contexts']} contexts and {counted['pairs']:,} pairs{fold}, "
        f"counting pairs with {settings['min_games']} held-out games and contexts with {settings['min_candidates']} "
        "candidates"
    )


def _optional(value: float | None, pattern: str) -> str:
    return "undefined" if value is None else format(value, pattern)


def advice_tables(study: AblationResults) -> Iterator[ReportTable]:
    """Each arm with its own control, then the rankers that do not depend on the arm."""
    header = ["Ranker", "Score", "Gain", "95% interval", "Over shrunk pairs", "Partial Spearman", "Gain, in-sample"]
    for summary in study.advice_summary.partition_by("context"):
        context, rows = summary["context"][0], []
        for row in summary.rows(named=True):
            labels = RANKERS | {"model": row["arm"], "context_hidden": f"\N{EM SPACE}{RANKERS['context_hidden']}"}
            cells = [labels[row["ranker"]], f"{row['score']:.2f}", f"{row['gain']:+.2f}"]
            cells += [interval(row, study.measure_named(f"{context}_gain")), f"{row['over_shrunk']:+.2f}"]
            if context != "replay":
                cells += [_optional(row["partial_spearman"], "+.3f"), _optional(row["gain_in_sample"], "+.2f")]
            rows.append(cells)
        yield ReportTable(_advice_title(study, context, summary["arm"][0]), header[: len(rows[0])], rows)


def calibration_table(study: AblationResults) -> ReportTable:
    means = study.calibration.unique(["arm", "seed", "state"]).group_by("arm", "state").mean()
    worst = means.sort(pl.col("error") - pl.col("noise"), "state").group_by("arm").last()
    cells = {row["arm"]: [row["state"], f"{row['error']:.4f}", f"{row['noise']:.4f}"] for row in worst.rows(named=True)}
    header, rows = ["Arm", "State", "Calibration error", "If perfectly calibrated"], study.ranking
    return ReportTable(
        "Each arm's worst state, of the scored ones and 5v5", header, [[arm, *cells[arm]] for arm in rows], 2
    )


def runs_table(study: AblationResults) -> ReportTable:
    rows = []
    for name, arm in study.arms.items():
        rows.append([name, " ".join(arm.overrides), " ".join(run.info.run_id[:8] for run in study.runs_of(name))])
    return ReportTable("In MLflow, by seed", ["Arm", "Settings", "Runs"], rows, text_columns=3)
