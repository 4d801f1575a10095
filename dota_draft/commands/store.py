"""Verbs that browse the store, tidy it, and bring studies into it."""

from typing import Annotated

import typer

from dota_draft import api
from dota_draft.tracking.links import UI_PORT

app = typer.Typer()


@app.command()
def ui(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = UI_PORT) -> None:
    """Serve the MLflow UI for this store, on this machine only."""
    api.ui(port=port)
