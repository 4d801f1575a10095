"""The MLflow UI, served from this process, so that however the command is stopped no server is left behind."""

import socket
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from dota_draft.caller import changed_environment, default_environment
from dota_draft.errors import UserError
from dota_draft.tracking.library import NO_TELEMETRY
from dota_draft.tracking.links import LOOPBACK, ui_address
from dota_draft.tracking.store import Store, store_errors

_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # otherwise fetched from the internet
}
# The UI keeps its mode in the browser, and starts in one for LLMs, which plots log loss as percentages.
_MODEL_TRAINING_MODE = """<script>localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"'</script>"""


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def _application(store: Store, on_ready: Callable[[], None]) -> FastAPI:
    with warnings.catch_warnings(action="ignore"):  # of its own libraries' plans
        from mlflow import server  # it reads its settings as it is imported
        from mlflow.server.fastapi_app import create_fastapi_app
        from mlflow.server.handlers import initialize_backend_stores

    with store_errors():
        initialize_backend_stores(store.uri, store.uri, (store.folder / "artifacts").as_uri())
    start_page = Path(str(server.app.static_folder), "index.html").read_text(encoding="utf-8")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        on_ready()
        yield

    application = FastAPI(lifespan=lifespan, openapi_url=None)
    application.add_route("/", lambda _: HTMLResponse(start_page.replace("<head>", f"<head>{_MODEL_TRAINING_MODE}")))
    application.mount("/", create_fastapi_app())
    return application


def serve_ui(store: Store, port: int, on_ready: Callable[[str], None]) -> None:
    """Until Ctrl-C. `on_ready` gets the address once it answers. Port 0 takes any free one."""
    with _listen(port) as listener, default_environment(NO_TELEMETRY), changed_environment(_SETTINGS):
        application = _application(store, lambda: on_ready(ui_address(listener.getsockname()[1])))
        config = uvicorn.Config(application, log_level="critical", ws="none", timeout_graceful_shutdown=2)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
