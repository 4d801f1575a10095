"""The MLflow UI, served from this process, so that however the command is stopped no server is left behind."""

import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from dota_draft.caller import changed_environment, default_environment
from dota_draft.errors import UserError
from dota_draft.store.client import Store, store_errors
from dota_draft.store.library import NO_TELEMETRY, server_application
from dota_draft.store.links import HEADLINE_METRICS, LOOPBACK, announcing_port, list_layout

_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # otherwise fetched from the internet
}


def _first_visit(store: Store) -> str:
    """A script that sets the UI's browser preferences, unless the user has set them.

    By default the UI starts in its mode for LLMs, which plots log loss as percentages, with a chat panel over a third
    of the page and no metric in its list of runs.
    """
    experiment = f'MLflowLocalStorage-1.1-ExperimentPage-["{store.experiment_id}"]-ReactComponentState'
    settings = {
        "mlflow.workflowType_v1": "machine_learning",
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
        experiment: list_layout(HEADLINE_METRICS, ["arm"]),
    }
    lines = (f"localStorage[{json.dumps(key)}] ??= JSON.stringify({json.dumps(to)});" for key, to in settings.items())
    return f"<script>{''.join(lines)}</script>"


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def _application(store: Store, on_ready: Callable[[], None]) -> FastAPI:
    with store_errors():
        mlflow_application, start_page = server_application(store.uri, (store.folder / "artifacts").as_uri())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        on_ready()
        yield

    application = FastAPI(lifespan=lifespan, openapi_url=None)
    start_page = start_page.replace("<head>", f"<head>{_first_visit(store)}")
    application.add_route("/", lambda _: HTMLResponse(start_page))
    application.mount("/", mlflow_application)
    return application


def serve_ui(store: Store, port: int, on_ready: Callable[[str], None]) -> None:
    """Until Ctrl-C. `on_ready` gets the address once it answers. Port 0 takes any free one."""
    with _listen(port) as listener, default_environment(NO_TELEMETRY), changed_environment(_SETTINGS):
        port = listener.getsockname()[1]
        application = _application(store, lambda: on_ready(f"http://{LOOPBACK}:{port}/"))
        config = uvicorn.Config(application, log_level="critical", ws="none", timeout_graceful_shutdown=2)
        with announcing_port(port), suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
