"""Addresses of pages in the MLflow UI."""

from urllib.parse import quote, urlencode

from dota_draft.errors import redact
from dota_draft.store.paths import tracking_uri

LOOPBACK, UI_PORT = "127.0.0.1", 5000


def member_tag(study_id: str) -> str:
    """Every run of the study has it, with its arm or trial as the value. A run can be nested under only one."""
    return f"study_{study_id[:8]}"


def has_own_ui() -> bool:
    """An MLflow server does. A database needs `dota-draft ui`."""
    return tracking_uri().startswith("http")


def ui_address(port: int = UI_PORT) -> str:
    if has_own_ui():
        return redact(tracking_uri()).replace("***@", "").partition("?")[0].rstrip("/") + "/"
    return f"http://{LOOPBACK}:{port}/"


def runs_page(experiment_id: str, condition: str = "") -> str:
    """To follow `ui_address`: the runs that meet an MLflow filter."""
    if not condition:
        return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    # Sorted by date, the UI folds runs under their parents, and fetches parents that the filter leaves out.
    query = urlencode({"searchFilter": condition, "orderByKey": "run_name"}, quote_via=quote)
    return f"#/experiments/{experiment_id}/runs?{query}"


def members_page(experiment_id: str, study_id: str) -> str:
    return runs_page(experiment_id, f"tags.{member_tag(study_id)} != ''")


def run_page(experiment_id: str, run_id: str, artifact: str = "") -> str:
    page = f"#/experiments/{experiment_id}/runs/{run_id}"
    return f"{page}/artifacts/{artifact}" if artifact else page
