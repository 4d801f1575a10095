"""A report in MLflow: the parent run's description, parameters and metrics, and a copy of the page and its files."""

import hashlib
import json
import re
import time
from collections.abc import Mapping

from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.store.library import Metric, Param, StoredRun
from dota_draft.store.links import run_page, runs_page
from dota_draft.studies.labels import (
    DESCRIPTION_TAG,
    WRITTEN_TAG,
    as_markdown,
    description_tags,
    label_cells,
    label_trials,
    member_tag,
    members_page,
    retag,
)
from dota_draft.studies.report.contents import Results, summary_of
from dota_draft.studies.report.files import PAGE
from dota_draft.studies.search.results import SearchResults
from dota_draft.words import as_text

_IDS_IN_A_LINK = 12
_FILES_TAG = "report_files"  # those that its own report last stored. It is absent if none has been


def _folder(study: Results) -> str:
    """A study that is judged afresh is kept beside its own report."""
    return f"variants/{hashlib.sha256(repr(study.changes).encode()).hexdigest()[:8]}/" if study.changes else ""


def store_report(store: Store, parent_id: str, study: Results, files: Mapping[str, bytes]) -> None:
    parent, folder = store.client.get_run(parent_id), _folder(study)
    tag = f"{_FILES_TAG}/{folder}".removesuffix("/")
    for name in set(json.loads(parent.data.tags.get(tag, "[]"))) - files.keys():
        store.artifacts(parent).delete_artifacts(folder + name)
    for name, contents in files.items():
        store.write(parent, folder + name, contents)
    store.client.set_tag(parent_id, tag, json.dumps(list(files)))


def has_stored_report(parent: StoredRun) -> bool:
    return _FILES_TAG in parent.data.tags


def _description(store: Store, parent: StoredRun, study: Results) -> list[str]:
    summary, parent_id = summary_of(study), parent.info.run_id
    links = {"Its runs": members_page(store, parent_id)}
    if has_stored_report(parent):
        links["Report"] = run_page(store.experiment_id, parent_id, PAGE)
    if isinstance(study, SearchResults) and study.winner and study.winner.run_id:
        links[f"Winner: trial {study.winner.number}"] = run_page(store.experiment_id, study.winner.run_id)
    paragraphs = [" · ".join(f"[{text}]({page})" for text, page in links.items())]
    if study.definition.question:
        paragraphs.append(f"**{as_markdown(study.definition.question)}**")
    for text in [f"Judged on {study.source}.", *summary.answer, *summary.cautions]:
        paragraphs.append(re.sub("“(.*?)”", r"**\1**", as_markdown(text.replace("`", ""))))
    return paragraphs


def _as_key(setting: str) -> str:
    """MLflow takes no + or ~."""
    return re.sub(r"[^\w.]", "", setting)


def _log_search(store: Store, parent: StoredRun, search: SearchResults) -> None:
    definition, trials, now = search.definition, search.record.trials, int(time.time() * 1000)
    params = {"objective": definition.objective, "overrides": " ".join(search.record.overrides)}
    params |= {"startup": str(definition.startup), "prune": str(definition.prune)}
    for key, values in definition.model_dump()["space"].items():
        params[f"space.{_as_key(key)}"] = as_text(values)
    totals = {
        f"trials/{state}": sum(each.state == state for each in trials) for state in ("complete", "pruned", "failed")
    }
    best = {"objective/best": search.winner.value} if search.winner and search.winner.value is not None else {}
    changed = {name: value for name, value in (totals | best).items() if parent.data.metrics.get(name) != value}
    logged = {point.step for point in store.client.get_metric_history(search.parent_id, "objective/by_trial")}
    metrics = [Metric(name, value, now, len(trials)) for name, value in changed.items()]
    for trial in trials:
        if trial.value is not None and trial.number not in logged:
            metrics.append(Metric("objective/by_trial", trial.value, now, trial.number))
    new_params = [Param(key, value) for key, value in params.items() if key not in parent.data.params]
    store.client.log_batch(search.parent_id, metrics, new_params)


def _describe(store: Store, parent: StoredRun, study: Results) -> None:
    parent_id = parent.info.run_id
    tags = {member_tag(parent_id): "the study"}
    if isinstance(study, SearchResults):
        label_trials(store, parent_id, study.record, study.record.trials)
        _log_search(store, parent, study)
        if study.winner:
            tags |= {f"winner.{_as_key(key)}": as_text(value) for key, value in study.winner.params.items()}
    else:
        label_cells(store, parent_id, study.record)
    # Release 0.2.0 did not mark its own lines, so in its descriptions they cannot be told from a user's.
    unmarked = WRITTEN_TAG not in parent.data.tags and "[Its runs](" in parent.data.tags.get(DESCRIPTION_TAG, "")
    if not study.changes and not unmarked:
        parent = store.client.get_run(parent_id)  # with any note that was typed meanwhile
        tags |= description_tags(parent, _description(store, parent, study))
    retag(store, parent, tags)


def describe_in_store(study: Results) -> None:
    """Bring the parent and its runs up to date with the study. Nothing that is already so is written again."""
    if study.parent_id:
        with store_errors():
            _describe(store := open_store(), store.client.get_run(study.parent_id), study)


def page_of(study: Results) -> str:
    """Of its runs in the MLflow UI. Plain runs have no parent, and go by their ids."""
    if isinstance(study, SearchResults) or study.parent_id:
        return members_page(open_store(), str(study.parent_id))
    run_ids = [f"'{run.info.run_id}'" for arm in study.runs for run in study.runs_of(arm)]
    condition = f"attributes.run_id IN ({','.join(run_ids)})" if len(run_ids) <= _IDS_IN_A_LINK else ""
    return runs_page(open_store().experiment_id, condition)
