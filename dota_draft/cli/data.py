"""Verbs that bring matches in, look at snapshots, and build on the advisor with new matches."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from dota_draft import api
from dota_draft.cli.options import AsJson, print_json, print_result
from dota_draft.collect import OPENDOTA, URL_VARIABLE
from dota_draft.terminal import print_table
from dota_draft.words import command

app = typer.Typer()

Name = Annotated[str, typer.Option(help="The new snapshot's name.")]
MODES_HELP = "ranked (Ranked All Pick), all, or modes such as captains-mode,23."
Modes = Annotated[str, typer.Option(help=MODES_HELP)]
FileModes = Annotated[str | None, typer.Option(help=MODES_HELP, show_default="ranked, where recorded")]
COLUMN_HELP = "Read a field from this header; with no header, ignore it. Repeatable."
Columns = Annotated[list[str] | None, typer.Option(metavar="FIELD=HEADER", help=COLUMN_HELP)]
KEEP_HELP = "Further columns to store, such as region,player=account_id. A trait may follow, as in tier:category."
Keep = Annotated[list[str] | None, typer.Option(metavar="NAME[=HEADER],...", help=KEEP_HELP)]
DATES_HELP = "How to read 01/02/26, where the other dates do not show it."
Dates = Annotated[Literal["day-first", "month-first", "year-first"] | None, typer.Option(help=DATES_HELP)]
Patch = Annotated[str | None, typer.Option(help="Only this patch, such as 7.41.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The first day (UTC), such as 2026-07-01.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last day (UTC), included.")]
MinRank = Annotated[str | None, typer.Option(metavar="MEDAL", help="The lowest average rank, such as legend.")]
MaxRank = Annotated[str | None, typer.Option(metavar="MEDAL", help="The highest average rank.")]
Route = Annotated[Literal["explorer", "listing"], typer.Option(help="SQL windows, or /publicMatches pages of 100.")]
MaxCalls = Annotated[int | None, typer.Option(min=1, help="Stop after this many calls. Needed with a key.")]
BaseUrl = Annotated[str, typer.Option(envvar=URL_VARIABLE)]


@app.command()
def ingest(
    files: Annotated[list[str], typer.Argument(help="Files, folders or globs: CSV, JSON, Parquet, SQLite or xlsx.")],
    name: Name,
    column: Columns = None,
    keep: Keep = None,
    dates: Dates = None,
    modes: FileModes = None,
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    min_rank: MinRank = None,
    max_rank: MaxRank = None,
    as_json: AsJson = False,
) -> None:
    """Make a snapshot from files of matches, plain, gzipped or zipped."""
    filters = {"patch": patch, "since": since, "until": until, "min_rank": min_rank, "max_rank": max_rank}
    made = api.ingest(files, name, columns=column or (), keep=keep or (), dates=dates, modes=modes, **filters)
    print_result(made.summary, made, as_json)


@app.command()
def simulate(
    output: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    matches: Annotated[int, typer.Option(help="How many matches.")] = api.SIMULATED_MATCHES,
    seed: Annotated[int, typer.Option(help="Each seed gives the heroes other strengths and matchups.")] = 0,
) -> None:
    """Write a file of simulated matches, to practise on.

    Its column simulated_by marks it, so that whatever is made from it says SIMULATED.
    """
    path = api.simulate(output, matches, seed)
    print(f"Wrote {matches:,} SIMULATED matches. Make a snapshot: {command('ingest', [path, '--name', 'NAME'])}")


@app.command()
def collect(
    matches: Annotated[int, typer.Option(help="Have the newest this many matches.")] = api.DEFAULT_MATCHES,
    traces: Annotated[int, typer.Option(help="Pick orders spread over them, at one call each.")] = 0,
    modes: Modes = "ranked",
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    route: Route = "explorer",
    lag_hours: Annotated[
        int, typer.Option(help="Stay this far behind the newest match, so long games have ended.")
    ] = 4,
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Fetch matches from OpenDota into the local database. Resumable. A key is read from OPENDOTA_API_KEY."""
    filters = {"modes": modes, "patch": patch, "since": since, "until": until}
    collected = api.collect(
        matches, traces=traces, lag_hours=lag_hours, route=route, max_calls=max_calls, base_url=base_url, **filters
    )
    print_result(collected, f"{collected.summary}\nFreeze them for training: dota-draft snapshot --name NAME", as_json)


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
    filters = {"patch": patch, "since": since, "until": until, "min_rank": min_rank, "max_rank": max_rank}
    made = api.snapshot(name, modes=modes, **filters)
    print_result(made.summary, made, as_json)


@app.command()
def snapshots(
    name: Annotated[str | None, typer.Argument(help="The snapshot to describe.")] = None, as_json: AsJson = False
) -> None:
    """List the snapshots, or describe one."""
    from dota_draft.ingest.describe import description_lines, origin_lines, period

    if name:
        manifest, facts = api.describe_snapshot(name)
        if as_json:
            print_json(facts | {"origin": manifest.origin})
        else:
            print(*description_lines(manifest, facts), *origin_lines(manifest.origin), sep="\n")
    elif as_json:
        print_json(api.snapshots())
    elif manifests := api.snapshots():
        rows = [
            (m.name, "SIMULATED" if m.is_simulated else m.mode, period(m), m.hash[:12], f"{sum(m.sizes.values()):,}")
            for m in manifests
        ]
        print_table("Snapshots, oldest first", ("Name", "Mode", "Dates", "Hash", "Matches"), rows, text_columns=4)
    else:
        print("No snapshots yet. Make one with 'dota-draft ingest', or 'dota-draft collect' and 'dota-draft snapshot'.")


@app.command()
def update(
    files: Annotated[
        list[str] | None, typer.Argument(help="Files of matches, as for ingest. With none, it asks OpenDota.")
    ] = None,
    column: Columns = None,
    dates: Dates = None,
    modes: FileModes = None,
    matches: Annotated[
        int, typer.Option(min=0, max=10**9, help="Collect at most the newest this many. 0 only refreshes the tables.")
    ] = api.DEFAULT_MATCHES,
    route: Route = "explorer",
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Get new matches, build on the advisor's model with them, and switch to the result unless it is worse."""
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
    print_result(asdict(report) | {"switched": report.switched}, report, as_json)
