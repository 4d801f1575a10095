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
MODES_HELP = "The game modes to keep: ranked (Ranked All Pick), all, or a list such as captains-mode,23."
Modes = Annotated[str, typer.Option(help=MODES_HELP)]
FileModes = Annotated[str | None, typer.Option(help=MODES_HELP, show_default="ranked, where recorded")]
COLUMN_HELP = (
    "Read a field from this header, in every table that has it. A team may take five, as in "
    "radiant_team=h1,h2,h3,h4,h5. With nothing after the = sign, ignore the field. Repeatable."
)
Columns = Annotated[list[str] | None, typer.Option(metavar="FIELD=HEADER", help=COLUMN_HELP)]
KEEP_HELP = (
    "Further columns to store, such as region,player=account_id. To overrule what ingest takes a column for, end it "
    "with :number, :category, :identity, :before-game or :after-game."
)
Keep = Annotated[list[str] | None, typer.Option(metavar="NAME[=HEADER],...", help=KEEP_HELP)]
DATES_HELP = "How to read 01/02/26, where the other dates do not show it."
Dates = Annotated[Literal["day-first", "month-first", "year-first"] | None, typer.Option(help=DATES_HELP)]
Patch = Annotated[
    str | None, typer.Option(help="Only this patch, such as 7.41, by OpenDota's start times for patches.")
]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The first day (UTC), such as 2026-07-01.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last day (UTC), included.")]
RANK_HELP = "average rank, such as legend. Immortal counts as Divine, and a match with no rank is dropped."
MinRank = Annotated[str | None, typer.Option(metavar="MEDAL", help=f"The lowest {RANK_HELP}")]
MaxRank = Annotated[str | None, typer.Option(metavar="MEDAL", help=f"The highest {RANK_HELP}")]
ROUTE_HELP = (
    "How to ask OpenDota. explorer runs SQL over up to 64,000 match ids a call. listing reads /publicMatches, which "
    "gives 100 matches of any mode a call, and omits those with no rank."
)
Route = Annotated[Literal["explorer", "listing"], typer.Option(help=ROUTE_HELP)]
TRACES_HELP = (
    "For how many of them to fetch the pick order and the bans, at one call each. They are spread evenly, and with "
    "`--matches 0` over everything stored."
)
UPDATE_HELP = "Collect at most this many of the newest matches. 0 only refreshes the tables of heroes and patches."
MaxCalls = Annotated[int | None, typer.Option(min=1, help="Stop after this many calls, retries too. A key needs it.")]
BaseUrl = Annotated[str, typer.Option(envvar=URL_VARIABLE, help="The address of OpenDota's API.")]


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
    """Make a snapshot from files of matches.

    A snapshot is a fixed set of clean matches, already split for training, validation and test. Files may be plain,
    gzipped or zipped. A filter that you give always applies, so it drops any match that lacks the value.

    \b
    dota-draft ingest matches.csv.gz pages/ --name july --keep region
    """
    filters = {"patch": patch, "since": since, "until": until, "min_rank": min_rank, "max_rank": max_rank}
    made = api.ingest(files, name, columns=column or (), keep=keep or (), dates=dates, modes=modes, **filters)
    print_result(made.summary, made, as_json)


@app.command()
def simulate(
    output: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    matches: Annotated[int, typer.Option(help="How many matches.")] = api.SIMULATED_MATCHES,
    seed: Annotated[int, typer.Option(help="Each seed gives the heroes other strengths and matchups.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a file of simulated matches, to practise on.

    Its column simulated_by marks it, so that whatever is made from it says SIMULATED.
    """
    path = api.simulate(output, matches, seed)
    text = f"Wrote {matches:,} SIMULATED matches. Make a snapshot: {command('ingest', [path, '--name', 'NAME'])}"
    print_result({"path": path, "matches": matches, "simulated": True}, text, as_json)


@app.command()
def collect(
    matches: Annotated[int, typer.Option(help="How many of the newest matches to hold.")] = api.DEFAULT_MATCHES,
    traces: Annotated[int, typer.Option(help=TRACES_HELP)] = 0,
    modes: Modes = "ranked",
    patch: Patch = None,
    since: Since = None,
    until: Until = None,
    route: Route = "explorer",
    lag_hours: Annotated[
        int, typer.Option(help="Stay this far behind the newest match, so that long games have ended. At least 3.")
    ] = 4,
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Fetch matches from OpenDota into the local database.

    If it is stopped, repeat the command to carry on. It reads an optional key from OPENDOTA_API_KEY. OpenDota keeps 12
    months of matches.
    """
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
    """Make a snapshot from the collected matches.

    It works while `collect` is still running.
    """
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
    matches: Annotated[int, typer.Option(min=0, max=10**9, help=UPDATE_HELP)] = api.DEFAULT_MATCHES,
    route: Route = "explorer",
    max_calls: MaxCalls = None,
    base_url: BaseUrl = OPENDOTA,
    as_json: AsJson = False,
) -> None:
    """Bring the advisor's model up to date with new matches.

    It builds a new model on the present one, and switches to it unless it is worse. A model of other --modes is pinned,
    and later updates need --modes too.
    """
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
