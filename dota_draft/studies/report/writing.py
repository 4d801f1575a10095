"""Writing a study's report, to its folder and to its parent run."""

from collections.abc import Sequence
from pathlib import Path

from dota_draft.store.client import Store, open_store
from dota_draft.studies.loading import load_study
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.record import confirmed_search
from dota_draft.studies.report.contents import Results, fingerprint
from dota_draft.studies.report.files import PAGE, replace_report, report_folder, shows
from dota_draft.studies.report.storing import describe_in_store, has_stored_report, store_report
from dota_draft.studies.search.results import SearchResults
from dota_draft.terminal import note

FORMATS = ("png", "svg", "pdf")


def _draw(store: Store, study: Results, formats: Sequence[str], titles: bool = True) -> dict[str, bytes]:
    """The report's files, which the study's parent run also gets."""
    from dota_draft.studies.report.page import render  # matplotlib is slow to import

    files = render(study, formats, titles)
    if study.parent_id:
        store_report(store, study.parent_id, study, files)
    return files


def _redraw_unlisted_searches(store: Store, name: str) -> None:
    """A page that was stored with no listing of its files may name a recipe that a later search has replaced."""
    for parent in store.runs(kind="search"):
        if parent.study == name and not has_stored_report(parent) and PAGE in store.files(parent):
            _draw(store, load_study(parent.id), ["svg"])


def _link_from_others(store: Store, study: Results) -> None:
    """A study's description links to its report on the test split, and a search's report to its confirmation."""
    if isinstance(study, ResultsOnTest):
        describe_in_store(study.on_validation)
    searched = not study.changes and confirmed_search(study.record.command)
    for parent in store.runs(kind="search") if searched else ():
        if parent.id[:8] == searched:
            search = load_study(parent.id)
            if shows(report_folder(parent.study), parent.id):
                write_report(search, quick=True)
            describe_in_store(search)


def write_report(study: Results, quick: bool = False, titles: bool = True) -> Path:
    """A `quick` one draws its figures only as SVG, and keeps a page that already shows these results."""
    store, folder = open_store(), report_folder(study.definition.name, study.split)
    with store.lock(f"report-{study.definition.name}"):
        if not (quick and shows(folder, fingerprint(study))):
            note("Drawing the report")
            files = _draw(store, study, ["svg"] if quick else FORMATS, titles)
            replace_report(folder, files)  # last, because an up-to-date page in the folder marks the report as complete
            if isinstance(study, SearchResults):
                _redraw_unlisted_searches(store, study.definition.name)
        describe_in_store(study)
    _link_from_others(store, study)
    return folder / PAGE
