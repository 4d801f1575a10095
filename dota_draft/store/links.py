"""Addresses of pages in the MLflow UI, and the views that they open."""

import json
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

from dota_draft.errors import redact
from dota_draft.store.paths import tracking_uri, working_folder

LOOPBACK, UI_PORT = "127.0.0.1", 5000
HEADLINE_METRICS = ("advantage/scored", "advantage/5v5")


def member_tag(study_id: str) -> str:
    """The tag that every run of the study has, with its arm or trial as the value. Nesting allows only one parent."""
    return f"study_{study_id[:8]}"


def has_own_ui() -> bool:
    """Whether the store serves its own UI, as an MLflow server does. A database needs `dota-draft ui`."""
    return tracking_uri().startswith("http")


@contextmanager
def announcing_port(port: int) -> Iterator[None]:
    """Inside the block, other commands print links to that port. The lock ends with the process, however that ends."""
    from filelock import FileLock  # advice imports this module, and needs no locks

    path = working_folder() / "locks" / f"ui-{port}"
    try:
        with FileLock(path):
            yield
    finally:
        path.unlink(missing_ok=True)


def _served_port() -> int:
    """The port of this home's `ui` if one is running, and otherwise the port that it would take."""
    from filelock import FileLock, Timeout

    for path in sorted((working_folder() / "locks").glob("ui-*")):
        try:
            FileLock(path).acquire(blocking=False).lock.release()
        except Timeout:
            return int(path.name.removeprefix("ui-"))
    return UI_PORT


def ui_address() -> str:
    if has_own_ui():
        return redact(tracking_uri()).replace("***@", "").partition("?")[0].rstrip("/") + "/"
    return f"http://{LOOPBACK}:{_served_port()}/"


def list_layout(metrics: Sequence[str], tags: Sequence[str]) -> dict[str, Any]:
    """The UI's settings for a list of runs with those columns. Its charts would show only the first ten runs."""
    widths = {f"metrics.`{name}`": max(50 + 6 * len(name), 150) for name in metrics} | {
        f"tags.`{tag}`": 170 for tag in tags
    }
    all_widths = {"attributes.`Run Name`": 300} | widths
    return {
        "selectedColumns": list(widths),
        "columnOrder": list(all_widths),
        "columnWidths": all_widths,
        "runsHiddenMode": "SHOW_ALL",
    }


def view_tag(study_id: str) -> str:
    """The experiment's tag in which the UI finds a saved view."""
    return f"mlflow.sharedViewState.{member_tag(study_id)}"


def study_view(study_id: str, name: str, created: float, metrics: Sequence[str]) -> dict[str, str]:
    """That tag, for a view of exactly the study's runs in the order of their arms. `created` is in Unix seconds."""
    tag = member_tag(study_id)
    order = {"searchFilter": f"tags.{tag} != ''", "orderByKey": f"tags.`{tag}`", "orderByAsc": True}
    state = json.dumps(order | list_layout(metrics, [tag]))
    return {view_tag(study_id): json.dumps({"name": name, "createdAt": int(1000 * created), "state": state})}


def runs_page(experiment_id: str, condition: str = "") -> str:
    """To follow `ui_address`: the runs that meet an MLflow filter."""
    if not condition:
        return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    # Sorted by date, the UI folds runs under their parents, and fetches parents that the filter leaves out.
    query = urlencode({"searchFilter": condition, "orderByKey": "run_name"}, quote_via=quote)
    return f"#/experiments/{experiment_id}/runs?{query}"


def members_page(experiment_id: str, study_id: str, experiment_tags: Container[str]) -> str:
    """The study's saved view, or a plain filter if it has none."""
    if view_tag(study_id) in experiment_tags:
        return f"#/experiments/{experiment_id}/runs?viewStateShareKey={member_tag(study_id)}"
    return runs_page(experiment_id, f"tags.{member_tag(study_id)} != ''")


def run_page(experiment_id: str, run_id: str, artifact: str = "") -> str:
    page = f"#/experiments/{experiment_id}/runs/{run_id}"
    return f"{page}/artifacts/{artifact}" if artifact else page
