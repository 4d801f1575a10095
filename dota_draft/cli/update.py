"""The player's one command."""

import json
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from dota_draft.cli.data import AsJson, BaseUrl, MaxCalls, Route
from dota_draft.collect import OPENDOTA

app = typer.Typer()


@app.command()
def update(
    files: Annotated[
        list[str] | None, typer.Argument(help="Files of matches, as for ingest. With none, it asks OpenDota.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="FIELD=HEADER", help="As for ingest.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="As for ingest.")] = None,
    modes: Annotated[str | None, typer.Option(help="As for ingest.")] = None,
    matches: Annotated[
        int, typer.Option(min=0, max=10**9, help="Collect at most the newest this many. 0 only refreshes the tables.")
    ] = 1_000_000,
    route: Route = "explorer",
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Get new matches, build on the advisor's model with them, and switch to the result unless it is worse."""
    from dota_draft import api

    report = api.update(
        files or None,
        columns=column or (),
        dates=dates,
        modes=modes,
        matches=matches,
        route=route,
        max_calls=max_calls,
        base_url=base_url,
    )
    print(json.dumps(asdict(report) | {"switched": report.switched}, indent=2) if as_json else report)
