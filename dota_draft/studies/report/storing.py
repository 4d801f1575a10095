"""A report in MLflow: the parent run's description, parameters and metrics, and a copy of the page and its files."""

import hashlib
import json
import re
from collections.abc import Mapping

from dota_draft.store.client import Store, open_store
from dota_draft.store.links import member_tag, members_page, run_page, runs_page
from dota_draft.store.record import RunRecord
from dota_draft.studies.labels import as_markdown, description_tags, label_cells, label_search
from dota_draft.studies.record import confirmed_search
from dota_draft.studies.report.contents import Results, summary_of
from dota_draft.studies.report.files import PAGE, TEST_FOLDER
from dota_draft.studies.search.results import SearchResults
from dota_draft.upgrades import UNKNOWN_LINES

_IDS_IN_A_LINK = 12
_FILES_TAG = "report_files"  # lists the files that the study's own report last stored. Absent if it has stored none


def _folder(study: Results) -> str:
    """A report with changed settings is stored beside the study's own report, not over it."""
    if list(study.changes) == ["split=test"]:
        return f"{TEST_FOLDER}/"
    return f"variants/{hashlib.sha256(repr(study.changes).encode()).hexdigest()[:8]}/" if study.changes else ""


def store_report(store: Store, parent_id: str, study: Results, files: Mapping[str, bytes]) -> None:
    parent, folder = store.run(parent_id), _folder(study)
    tag = f"{_FILES_TAG}/{folder}".removesuffix("/")
    for name in set(json.loads(parent.tags.get(tag, "[]"))) - files.keys():
        store.erase(parent, folder + name)
    for name, contents in files.items():
        store.write(parent, folder + name, contents)
    store.tag(parent_id, {tag: json.dumps(list(files))})


def has_stored_report(parent: RunRecord) -> bool:
    return _FILES_TAG in parent.tags


def _description(store: Store, parent: RunRecord, study: Results) -> list[str]:
    summary, parent_id = summary_of(study), parent.id
    links = {"Its runs": members_page(store.experiment_id, parent_id, store.experiment_tags())}
    if has_stored_report(parent):
        links["Report"] = run_page(store.experiment_id, parent_id, PAGE)
    if f"{_FILES_TAG}/{TEST_FOLDER}" in parent.tags:
        links["Report on the test split"] = run_page(store.experiment_id, parent_id, f"{TEST_FOLDER}/{PAGE}")
    if isinstance(study, SearchResults) and study.confirmation:
        links["Confirmation"] = run_page(store.experiment_id, study.confirmation.id)
    if isinstance(study, SearchResults) and study.winner and study.winner.run_id:
        links[f"Winner: trial {study.winner.number}"] = run_page(store.experiment_id, study.winner.run_id)
    paragraphs = [" · ".join(f"[{text}]({page})" for text, page in links.items())]
    if study.definition.question:
        paragraphs.append(f"**{as_markdown(study.definition.question)}**")
    for text in [f"Judged on {study.source}.", *summary.answer, *summary.cautions]:
        paragraphs.append(re.sub("“(.*?)”", r"**\1**", as_markdown(text.replace("`", ""))))
    return paragraphs


def describe_in_store(study: Results) -> None:
    """Bring the parent and its runs up to date with the study, writing only what has changed."""
    if not (parent_id := study.parent_id):
        return
    store = open_store()
    parent = store.run(parent_id)
    tags = {}
    if isinstance(study, SearchResults):
        label_search(store, parent_id, study.record, study.record.trials)
    elif not study.changes or member_tag(parent_id) not in parent.tags:
        label_cells(store, parent_id, study.record)
        if confirmed_search(study.record.command) and not study.changes:
            tags["confirmed"] = f"{study.definition.question} {summary_of(study).answer[0]}"
    if not study.changes and UNKNOWN_LINES not in parent.written_lines:
        parent = store.run(parent_id)  # with any note that was typed meanwhile
        tags |= description_tags(parent, _description(store, parent, study))
    store.retag(parent, tags)


def page_of(study: Results) -> str:
    """The MLflow UI's page for the study's runs. Plain runs have no parent, so they are selected by their ids."""
    store = open_store()
    if isinstance(study, SearchResults) or study.parent_id:
        return members_page(store.experiment_id, str(study.parent_id), store.experiment_tags())
    run_ids = [f"'{run.id}'" for run in study.all_runs]
    condition = f"attributes.run_id IN ({','.join(run_ids)})" if len(run_ids) <= _IDS_IN_A_LINK else ""
    return runs_page(store.experiment_id, condition)
