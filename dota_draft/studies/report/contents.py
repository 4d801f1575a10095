"""The contents of a report, for either kind of study."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from dota_draft.evaluation.frames import TextTable
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.report import answer, cautions, tables
from dota_draft.studies.report.files import PAGE, report_folder, shows
from dota_draft.studies.search.results import SearchResults

Results = AblationResults | SearchResults
# An ablation's frames beside its main ones.
_DETAILS = ("scores", "curves", "calibration", "worth", "advice", "advice_summary")


@dataclass(frozen=True)
class Summary:
    """The first screen. In every sentence of a report, names stand in “double quotes” and commands in `backticks`."""

    answer: list[str]  # paragraphs
    cautions: list[str]
    terms: str


def summary_of(study: Results) -> Summary:
    if isinstance(study, SearchResults):
        return Summary(answer.search_answer(study), list(cautions.search_cautions(study)), answer.SEARCH_TERMS)
    return Summary(answer.answer(study), cautions.ablation_cautions(study), answer.terms(study))


def main_tables(study: Results) -> Iterator[TextTable]:
    if isinstance(study, SearchResults):
        yield from tables.trial_tables(study)
        return
    yield from (*tables.arm_tables(study), *tables.effect_tables(study))
    for by in study.definition.by:
        yield from tables.breakdown_tables(study, by)


def main_frames(study: Results) -> dict[str, pl.DataFrame]:
    """The frames that hold the findings, by name."""
    if isinstance(study, SearchResults):
        return {"trials": study.trials, "importance": study.importance}
    names = ["standings", "leaderboard", "effects", "gains"]
    if study.definition.by:
        names += ["breakdown", "breakdown_effects"]
    return {name: getattr(study, name) for name in names}


def all_frames(study: Results) -> dict[str, pl.DataFrame]:
    details = () if isinstance(study, SearchResults) else _DETAILS
    return main_frames(study) | {name: frame for name in details if len(frame := getattr(study, name))}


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
        about["confirmation"] = study.confirmation and study.confirmation.id
    else:
        about["confirmed"] = answer.is_confirmed(study)
    if isinstance(study, ResultsOnTest):
        about["test_split_readings"] = sum(study.test_readings)
    return about | asdict(summary_of(study)) | {name: frame.to_dicts() for name, frame in main_frames(study).items()}


def confirmation_page(study: Results) -> str | None:
    """A link from a search's page to its confirmation, unless another study of that name has taken that folder."""
    parent = study.confirmation if isinstance(study, SearchResults) else None
    return f"../{parent.study}/{PAGE}" if parent and shows(report_folder(parent.study), parent.id) else None


def fingerprint(study: Results) -> str:
    """Equal for two reports of the same runs, judged the same way."""
    numbers = [frame.rows() for frame in main_frames(study).values()]
    contents = study.parent_id, study.changes, study.record.model_dump_json(), study.source, summary_of(study), numbers
    return hashlib.sha256(repr([contents, confirmation_page(study)]).encode()).hexdigest()
