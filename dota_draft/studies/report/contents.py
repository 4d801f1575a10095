"""The contents of a report, for either kind of study."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from dota_draft.evaluation.frames import TextTable
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.report import answer, searches, tables
from dota_draft.studies.report.cautions import ablation_cautions
from dota_draft.studies.report.parts import Section, Summary
from dota_draft.studies.search.results import SearchResults

Results = AblationResults | SearchResults


def summary_of(study: Results) -> Summary:
    if isinstance(study, SearchResults):
        return searches.search_summary(study)
    return Summary(answer.answer(study), ablation_cautions(study), answer.terms(study))


def sections_of(study: Results) -> list[Section]:
    if isinstance(study, SearchResults):
        return list(searches.search_sections(study))
    from dota_draft.studies.report.sections import ablation_sections  # matplotlib is slow to import

    return list(ablation_sections(study))


def main_tables(study: Results) -> Iterator[TextTable]:
    if isinstance(study, SearchResults):
        yield from searches.trial_tables(study)
        return
    yield from (*tables.arm_tables(study), *tables.effect_tables(study))
    for by in study.definition.by:
        yield from tables.breakdown_tables(study, by)


def main_frames(study: Results) -> dict[str, pl.DataFrame]:
    """Those that hold the findings, by name."""
    if isinstance(study, SearchResults):
        return {"trials": study.trials, "importance": study.importance}
    names = ["standings", "leaderboard", "effects", "gains"]
    if study.definition.by:
        names += ["breakdown", "breakdown_effects"]
    return {name: getattr(study, name) for name in names}


def all_frames(study: Results) -> dict[str, pl.DataFrame]:
    details = (
        () if isinstance(study, SearchResults) else ("scores", "curves", "calibration", "advice", "advice_summary")
    )
    return main_frames(study) | {name: getattr(study, name) for name in details}


def as_plain_data(study: Results) -> dict[str, Any]:
    """For `--json`."""
    about: dict[str, Any] = {
        "name": study.definition.name,
        "kind": study.record.kind,
        "id": study.parent_id,
        "question": study.definition.question,
        "source": study.source,
        "command": study.record.command,
        "held_out_matches": study.held_out_matches(),
        "higher_is_better": {measure.name: measure.higher_is_better for measure in study.measures},
    }
    if isinstance(study, SearchResults):
        about |= {"winner": study.winner and study.winner.number, "recipe": study.recipe}
    return about | asdict(summary_of(study)) | {name: frame.to_dicts() for name, frame in main_frames(study).items()}


def fingerprint(study: Results) -> str:
    """Equal for two reports of the same runs, judged the same way."""
    numbers = [frame.rows() for frame in main_frames(study).values()]
    contents = study.parent_id, study.changes, study.record.model_dump_json(), study.source, summary_of(study), numbers
    return hashlib.sha256(repr(contents).encode()).hexdigest()
