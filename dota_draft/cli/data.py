"""Verbs that bring matches in and look at snapshots."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dota_draft.collect import OPENDOTA, URL_VARIABLE

if TYPE_CHECKING:
    from dota_draft.ingest.freeze import Ingested

app = typer.Typer()

Name = Annotated[str, typer.Option(help="The new snapshot's name.")]
MODES_HELP = "ranked (Ranked All Pick), all, or modes such as captains-mode,23."
Modes = Annotated[str, typer.Option(help=MODES_HELP)]
Patch = Annotated[str | None, typer.Option(help="Only this patch, such as 7.41.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The first day (UTC), such as 2026-07-01.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last day (UTC), included.")]
MinRank = Annotated[str | None, typer.Option(metavar="MEDAL", help="The lowest average rank, such as legend.")]
MaxRank = Annotated[str | None, typer.Option(metavar="MEDAL", help="The highest average rank.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Route = Annotated[Literal["explorer", "listing"], typer.Option(help="SQL windows, or /publicMatches pages of 100.")]
MaxCalls = Annotated[int | None, typer.Option(min=1, help="Stop after this many calls. Needed with a key.")]
BaseUrl = Annotated[str, typer.Option(envvar=URL_VARIABLE)]


def _report(ingested: "Ingested", as_json: bool) -> None:
    print(json.dumps(ingested.summary, indent=2) if as_json else ingested)


@app.command()
def ingest(
    files: Annotated[list[str], typer.Argument(help="Files, folders or globs: CSV, JSON, Parquet, SQLite or xlsx.")],
    name: Name,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=HEADER", help="Read a field from this header; with no header, ignore it. Repeatable."
        ),
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first", "year-first"] | None,
        typer.Option(help="How to read 01/02/26, where the other dates do not show it."),
    ] = None,
    modes: Annotated[str | None, typer.Option(help=MODES_HELP, show_default="ranked, where recorded")] = None,
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    min_rank: MinRank = None,
    max_rank: MaxRank = None,
    as_json: AsJson = False,
) -> None:
    """Make a snapshot from files of matches, plain, gzipped or zipped."""
    from dota_draft import api

    cohort = {"patch": patch, "since": since, "until": until, "min_rank": min_rank, "max_rank": max_rank}
    _report(api.ingest(files, name, columns=column or (), dates=dates, modes=modes, **cohort), as_json)


@app.command()
def collect(
    matches: Annotated[int, typer.Option(min=0, max=10**9, help="Have the newest this many matches.")] = 1_000_000,
    traces: Annotated[int, typer.Option(min=0, help="Pick orders spread over them, at one call each.")] = 0,
    modes: Modes = "ranked",
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    route: Route = "explorer",
    lag_hours: Annotated[
        int, typer.Option(min=3, max=8760, help="Stay this far behind the newest match, so long games have ended.")
    ] = 4,
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Fetch matches from OpenDota into the local database. Resumable. A key is read from OPENDOTA_API_KEY."""
    from dataclasses import asdict

    from dota_draft.collect.collector import Request, collect
    from dota_draft.collect.opendota import connect, stored_key
    from dota_draft.ingest.cohort import Cohort

    request = Request(matches, traces, Cohort.parse(modes, patch, since, until), lag_hours)
    with connect(base_url, stored_key(), max_calls) as api:
        collected = collect(api, request, explorer=route == "explorer")
    if as_json:
        print(json.dumps(asdict(collected), indent=2))
    else:
        print(f"{collected.summary}\nFreeze them for training: dota-draft snapshot --name NAME")


@app.command()
def snapshot(
    name: Name,
    modes: Modes = "ranked",
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    min_rank: MinRank = None,
    max_rank: MaxRank = None,
    as_json: AsJson = False,
) -> None:
    """Make a snapshot from the collected matches, also while collection runs."""
    from dota_draft.collect.database import snapshot_collected
    from dota_draft.ingest.cohort import Cohort

    _report(snapshot_collected(name, Cohort.parse(modes, patch, since, until, min_rank, max_rank)), as_json)


@app.command()
def snapshots(
    name: Annotated[str | None, typer.Argument(help="The snapshot to describe.")] = None, as_json: AsJson = False
) -> None:
    """List the snapshots, or describe one."""
    from dataclasses import asdict

    from dota_draft.data.snapshot import list_snapshots, open_snapshot
    from dota_draft.ingest.describe import describe, description_lines, origin_lines, period
    from dota_draft.terminal import print_table

    if name:
        stored = open_snapshot(name)
        facts, origin = describe(stored), stored.manifest.origin
        lines = [*description_lines(stored.manifest, facts), *origin_lines(origin)]
        print(json.dumps({**facts, "origin": origin}, indent=2) if as_json else "\n".join(lines))
    elif as_json:
        print(json.dumps([asdict(manifest) for manifest in list_snapshots()], indent=2))
    elif manifests := list_snapshots():
        rows = [
            (m.name, "SIMULATED" if m.simulation else m.mode, period(m), m.hash[:12], f"{sum(m.sizes.values()):,}")
            for m in manifests
        ]
        print_table("Snapshots, oldest first", ("Name", "Mode", "Dates", "Hash", "Matches"), rows, text_columns=4)
    else:
        print("No snapshots yet. Make one with 'dota-draft ingest', or 'dota-draft collect' and 'dota-draft snapshot'.")
