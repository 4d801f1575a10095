"""`dota-draft report`: one screen in the terminal, one self-contained page, and its figures and tables as files."""

from pathlib import Path

from dota_draft.home import home
from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.studies.loading import load_study, parents_in
from dota_draft.studies.report.contents import Results, fingerprint
from dota_draft.studies.report.files import PAGE, own_files, replace_report
from dota_draft.studies.report.page import render
from dota_draft.studies.report.storing import describe_in_store, has_stored_report, store_report
from dota_draft.studies.search.results import SearchResults
from dota_draft.terminal import note

FORMATS = ("png", "svg", "pdf")


def report_folder(name: str) -> Path:
    return home() / "reports" / name


def shows(folder: Path, mark: str) -> bool:
    """Whether a report's own page is there, and holds that fingerprint or parent run's id."""
    return PAGE in own_files(folder) and mark.encode() in (folder / PAGE).read_bytes()


def _mend_earlier_searches(store: Store, name: str) -> None:
    """A page that release 0.1.0 stored says `train recipe=NAME`, which is now a later search's winner."""
    for parent in parents_in(store):
        tags, parent_id = parent.data.tags, parent.info.run_id
        if (tags["study"], tags["kind"]) != (name, "search") or has_stored_report(parent):
            continue
        if PAGE in [artifact.path for artifact in store.artifacts(parent).list_artifacts()]:
            earlier = load_study(parent_id)
            store_report(store, parent_id, earlier, render(earlier, ["svg"]))


def write_report(study: Results, quick: bool = False) -> Path:
    """A `quick` one draws its figures only as SVG, and keeps a page that already shows these results."""
    store, folder = open_store(), report_folder(study.definition.name)
    with store.lock(f"report-{study.definition.name}"), store_errors():
        if not (quick and shows(folder, fingerprint(study))):
            note("Drawing the report")
            files = render(study, ["svg"] if quick else FORMATS)
            if study.parent_id:  # first, since the page in the folder is what says that nothing is left to do
                store_report(store, study.parent_id, study, files)
            replace_report(folder, files)
            if isinstance(study, SearchResults):
                _mend_earlier_searches(store, study.definition.name)
        describe_in_store(study)
    return folder / PAGE
