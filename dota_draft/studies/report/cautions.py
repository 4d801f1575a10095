"""What limits a study's findings."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat
from dota_draft.evaluation.measurements import DIRECTION
from dota_draft.evaluation.measures import Measure
from dota_draft.evaluation.picks.decisions import BY_PICK
from dota_draft.store.record import RunRecord
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.wording import breakdown_name, by_reason, names, quoted, rough
from dota_draft.words import listed

_IMPORTED = "This study was IMPORTED. Its numbers are those in its sender's file, and were not measured here."


def _repeat(study: AblationResults | SearchResults) -> str:
    return "" if study.imported else f" Repeat: `{study.record.command}`"


def _missing(study: AblationResults) -> Iterator[str]:
    if study.missing:
        reasons = {True: "its run was deleted", False: "not finished"}
        cells = [(cell.arm, cell.seed, cell.error or reasons[bool(cell.run_id)]) for cell in study.missing]
        groups = [f"{quoted(arm)}, {seeds} ({why.removesuffix('.')})" for arm, seeds, why in by_reason(cells)]
        share = f"{len(study.missing)} of {len(study.record.cells)}"
        yield f"{share} cells are missing: {listed(groups, separator='; ')}.{_repeat(study)}"
    if single := [arm for arm, seeds in study.runs.items() if len(seeds) < 2]:
        yield f"One seed gives no interval, so there is none for {names(single)}."


def _unequal_seeds(study: AblationResults) -> Iterator[str]:
    if len({frozenset(study.runs[arm]) for arm in study.ranking}) > 1:
        counts = listed([f"{quoted(arm)} {len(study.runs[arm])}" for arm in study.ranking], most=4)
        yield (
            f"The arms do not all have the same seeds ({counts}). A gap uses only the seeds that its arms share, "
            "so it may not equal the difference of their means."
        )


def usable_reason(study: AblationResults, reason: str) -> str:
    """Why a measure is undefined. The suggested remedy is left out if the models and matches are not here."""
    return reason if study.can_measure else reason.partition(" Use ")[0]


def _why_undefined(study: AblationResults, arm: str, measure: str) -> str:
    replicate = study.first(arm)
    measured = replicate.measured(replicate.measure(measure).measurement)[0]
    if "pairs" in measured:
        measured = measured["pairs"][measure.partition("_")[0]]["held_out"]
    return usable_reason(study, measured.get("undefined") or "too few matches have a value.")


def _undefined(study: AblationResults) -> Iterator[str]:
    for measure in study.measures:
        if arms := study.leaderboard.filter(pl.col(measure.name).is_null())["arm"].to_list():
            where = "" if len(arms) == len(study.arms) else f" for {names(arms)}"
            yield f"The {measure.label} is undefined{where}: {_why_undefined(study, arms[0], measure.name)}"
        elif len({str(study.first(arm).measure(measure.name).measurement) for arm in study.runs}) > 1:
            yield f"Arms with different diagnostics.* settings are not compared in {measure.label}."


def _assumed_direction(measure: Measure) -> str:
    return (
        f"It is not known which way {measure.label} is better, so lower is ASSUMED better. To say which, write "
        f"{measure.name}:{DIRECTION}=true or :{DIRECTION}=false."
    )


def _measures(study: AblationResults) -> Iterator[str]:
    for measure in study.measures:
        if measure.higher_is_better is None:
            yield _assumed_direction(measure)
        blocks, matches = study.first(study.ranking[0]).blocks(measure.name), study.held_out_matches()
        if blocks and (counted := round(blocks.sizes.sum())) < matches:
            yield f"The {measure.label} counts only {counted:,} of the {matches:,} held-out matches."


def _empty_breakdowns(study: AblationResults) -> Iterator[str]:
    for by in study.definition.by:
        if by != BY_PICK and not len(study.breakdown.filter(snapshot=study.snapshot, by=by)):
            yield f"There is no breakdown by {breakdown_name(by)}: too few of the held-out matches record it."


def _formats(study: AblationResults) -> Iterator[str]:
    formats = {arm.snapshot: study.first(name).losses.draft_format for name, arm in study.arms.items()}
    for snapshot, stored in formats.items():
        if (draft_format := DraftFormat.from_dict(stored)) != RANKED_ROUNDS:
            yield (
                f"The matches of {snapshot} are not all Ranked All Pick, and establish nothing about that mode. "
                f"Decisions, and the asked and scored states, are taken {draft_format}."
            )


def _trained_by_different_code(runs: list[RunRecord]) -> bool:
    trainers = {run.trainer_version for run in runs}
    by_parts = defaultdict(set)  # runs that name the same classes and functions should agree on their code
    for run in runs:
        parts = frozenset(item for item in run.params.items() if item[0].endswith("_target_"))
        by_parts[parts].add(run.code_version)
    return len(trainers) > 1 or any(len(versions) > 1 for versions in by_parts.values())


def _code(study: AblationResults) -> Iterator[str]:
    if _trained_by_different_code(study.all_runs):
        yield "These runs were trained by DIFFERENT CODE, which could explain a gap. Train them again."
    codes, stale = defaultdict(set), dict[str, None]()
    for arm, _, replicate in study.each_replicate():
        for measurement in study.measurements(replicate):
            for reading in replicate.readings(measurement):
                codes[measurement.name].add(reading.code)
                if not reading.current:
                    stale[arm] = None
    if study.imported:
        yield _IMPORTED
    elif stale:
        yield (
            f"The numbers of {names(list(stale))} are stored records from older measuring code. They cannot all be "
            "measured again, because a model, snapshot or measure is missing."
        )
    if mixed := [name for name, versions in codes.items() if len(versions) > 1]:
        yield (
            f"The records of {listed(mixed)} were made by DIFFERENT MEASURING CODE, or follow different bans. "
            "Only records that match in both are paired."
        )


def _training(study: AblationResults) -> Iterator[str]:
    if rises := [f"{quoted(arm)} by {rough(rise)} from epoch {best}" for arm, best, _, rise in study.rises.rows()]:
        yield f"Overfitting? Held-out loss rose late: {listed(rises, most=3)}."
    chosen = {arm for arm in study.runs if any(run.chosen_on for run in study.runs_of(arm))}
    tuned = [name for name, arm in study.arms.items() if arm.tuned or name in chosen]
    if tuned and study.split != "test":
        yield f"The settings of {names(tuned)} were CHOSEN ON VALIDATION, so their scores here are optimistic."
    for source in sorted({run.mask_source for run in study.all_runs} - {"fixed"}):
        yield f"A mask here follows {source}."


def _folds_on_test(study: AblationResults) -> Iterator[str]:
    if isinstance(study, ResultsOnTest) and study.folds:
        yield (
            f"Each seed's score is the mean of its {study.folds} fold models, all judged on these same matches. "
            "Curves, calibration and movers come from the first fold."
        )


def ablation_cautions(study: AblationResults) -> list[str]:
    gaps = (_missing, _unequal_seeds, _undefined, _empty_breakdowns)
    kinds = (*gaps, _measures, _formats, _code, _training, _folds_on_test)
    return [caution for kind in kinds for caution in kind(study)]


def search_cautions(search: SearchResults) -> Iterator[str]:
    yield (
        "The winner was CHOSEN ON VALIDATION, with one seed per trial, so its score there is optimistic. "
        "Confirm it on fresh seeds, and then judge it once on the test split."
    )
    if search.winner and search.measure.higher_is_better is None:
        yield _assumed_direction(search.measure)
    if search.imported:
        yield _IMPORTED
    if not search.finished:
        yield f"The search has not finished.{_repeat(search)}"
