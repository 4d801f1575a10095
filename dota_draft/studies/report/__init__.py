"""`dota-draft report`: one screen in the terminal, one self-contained page, and its figures and tables as files."""

from collections.abc import Sequence
from pathlib import Path

from dota_draft.home import home
from dota_draft.store.client import Store, open_store
from dota_draft.studies.loading import load_study
from dota_draft.studies.report.contents import Results, fingerprint
from dota_draft.studies.report.files import PAGE, own_files, remove_report, replace_report
from dota_draft.studies.report.storing import describe_in_store, has_stored_report, store_report
from dota_draft.studies.search.results import SearchResults
from dota_draft.terminal import note

FORMATS = ("png", "svg", "pdf")


def report_folder(name: str) -> Path:
    return home() / "reports" / name


def shows(folder: Path, mark: str) -> bool:
    """Whether a report's own page is there, and holds that fingerprint or parent run's id."""
    return PAGE in own_files(folder) and mark.encode() in (folder / PAGE).read_bytes()


def remove_reports(study_ids: Sequence[str]) -> None:
    """Of those studies, where a later one of the same name has not taken their folder."""
    for study in open_store().runs_by_id(study_ids).values() if study_ids else ():
        if shows(folder := report_folder(study.study), study.id):
            remove_report(folder)
            for empty in (folder / "figures", folder / "tables", folder):
                if empty.is_dir() and not any(empty.iterdir()):
                    empty.rmdir()


def _draw(store: Store, study: Results, formats: Sequence[str]) -> dict[str, bytes]:
    """The report's files, which the study's parent run also gets."""
    from dota_draft.studies.report.page import render  # matplotlib is slow to import

    files = render(study, formats)
    if study.parent_id:
        store_report(store, study.parent_id, study, files)
    return files


def _redraw_unlisted_searches(store: Store, name: str) -> None:
    """A page that was stored with no listing of its files may name a recipe that a later search has replaced."""
    for parent in store.runs(kind="search"):
        if parent.study == name and not has_stored_report(parent) and PAGE in store.files(parent):
            _draw(store, load_study(parent.id), ["svg"])


def write_report(study: Results, quick: bool = False) -> Path:
    """A `quick` one draws its figures only as SVG, and keeps a page that already shows these results."""
    store, folder = open_store(), report_folder(study.definition.name)
    with store.lock(f"report-{study.definition.name}"):
        if not (quick and shows(folder, fingerprint(study))):
            note("Drawing the report")
            files = _draw(store, study, ["svg"] if quick else FORMATS)
            replace_report(folder, files)  # last, since the page in the folder says that nothing is left to do
            if isinstance(study, SearchResults):
                _redraw_unlisted_searches(store, study.definition.name)
        describe_in_store(study)
    return folder / PAGE
