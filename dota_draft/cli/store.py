"""Verbs that browse the store, tidy it, and bring studies into it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dota_draft import api
from dota_draft.cli.options import AsJson, Settings, print_json, print_result
from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.store.links import UI_PORT
from dota_draft.terminal import print_table, printable
from dota_draft.words import command

if TYPE_CHECKING:
    from dota_draft.store.deleting import Deletion

app = typer.Typer()
_SHOWN = 20  # runs in a table, unless more are asked for


def _none_here(things: str, example: str) -> None:
    print(f"No {things} in {home()}. Set DOTA_DRAFT_HOME if yours are elsewhere, or try: dota-draft {example}")


def _cell(column: str, value: object) -> str:
    if not isinstance(value, float):
        return "–" if value is None else str(value)
    return f"{value:.5f}" if column in ("scored", "5v5") else f"{value:g}"


@app.command()
def runs(
    filters: Settings = None,
    sort: Annotated[
        str, typer.Option(help="A log loss such as scored or 3v2, any MLflow metric, or a setting. Lowest first.")
    ] = "started",
    reverse: Annotated[bool, typer.Option("--reverse", help="Oldest first, or highest first.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"How many to list. Default: {_SHOWN}, or all with --json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first, with the advisor marked.

    Any setting selects runs, and a list of values means any of them. So do study=NAME, which includes the runs that the
    study reused, and status=finished|running|failed|killed|pruned.

    \b
    dota-draft runs snapshot=NAME arch=set,linear --sort scored
    """
    found = api.runs(*filters or [], sort=sort, reverse=reverse)
    if as_json:
        print_json(found.head(limit or len(found)))
    elif not len(found):
        _none_here(f"run fits {' '.join(filters)}" if filters else "runs", "train")
    else:
        shown, numbers = found.head(limit or _SHOWN), found.columns[found.columns.index("scored") :]
        rows = []
        for run in shown.rows(named=True):
            run_id = f"{run['id'][:8]} ★" if run["advisor"] else run["id"][:8]
            name = f"{run['name']} (SIMULATED)" if run["simulated"] else run["name"]
            rows.append([run_id, run["started"][:16], run["status"], name, *(_cell(n, run[n]) for n in numbers)])
        title = f"{len(shown)} of {len(found)} runs, with their held-out log loss. ★ marks the advisor"
        print_table(title, ["Run", "Started, UTC", "Status", "Name", *numbers], rows, text_columns=4)
        for advisor in found.filter(advisor=True).join(shown, "id", "anti").rows(named=True):
            print(printable(f"★ {advisor['id'][:8]} ({advisor['name']}) is further down"))


@app.command()
def studies(as_json: AsJson = False) -> None:
    """List the ablations and searches that have run."""
    found = api.studies()
    if as_json:
        print_json(found)
    elif not len(found):
        _none_here("studies", "ablate demo")
    else:
        rows = []
        for study in found.rows(named=True):
            kind = f"{study['kind']} (imported)" if study["imported"] else study["kind"]
            about = [study["id"][:8], study["name"], kind, study["status"], study["last_run"][:16]]
            rows.append([*about, study["command"].removeprefix("dota-draft "), study["runs"]])
        header = ["Id", "Name", "Kind", "Status", "Last run, UTC", "Command", "Runs"]
        print_table("Studies, for `dota-draft report` and `dota-draft ui`", header, rows, text_columns=6)


def _deletion_text(plan: "Deletion") -> str:
    parts = {"To be deleted:": plan.goes, "What stays:": plan.stays, "What depends on it:": plan.depends}
    return "\n".join("\n- ".join([heading, *map(printable, lines)]) for heading, lines in parts.items() if lines)


@app.command()
def delete(
    things: Annotated[
        list[str],
        typer.Argument(help="Run ids, studies or snapshots. If a name fits two, put run:, study: or snapshot: first."),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Needed without a terminal.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete runs, studies or snapshots for good.

    It first shows what goes and what depends on it, and asks. It refuses whatever is still running.
    """
    plan, asks = api.delete(*things, dry_run=True), not (yes or dry_run)
    if asks or not as_json:
        print(_deletion_text(plan), file=sys.stderr if as_json else sys.stdout, flush=True)
    if asks and not (sys.stdin.isatty() and typer.confirm("Delete for good?", err=True)):
        raise UserError("Nothing was deleted. Answer y, or add --yes.")
    if not dry_run:
        plan = api.delete(*things)
    print_result(plan, "Deleted." if plan.deleted else "Nothing was deleted.", as_json)


@app.command("import")
def import_study(
    file: Annotated[Path, typer.Argument(help="What `dota-draft export STUDY` wrote.")],
    name: Annotated[str | None, typer.Option(help="What to call it here. Default: its own name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Bring in someone else's study, to report on it.

    It needs no snapshot, and runs none of their code.
    """
    study = api.import_study(file, name)
    name = study.definition.name
    again = command("rerun", [name])
    told = f"Imported '{name}'. If it uses only shipped code and you have its matches, `{again}` trains it again.\n"
    told += f"Read it with: {command('report', [name])}"
    print_result({"id": study.parent_id, "name": name}, told, as_json)


@app.command()
def ui(
    study: Annotated[str | None, typer.Argument(help="Print the link to exactly this study's runs.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = UI_PORT,
) -> None:
    """Serve the MLflow UI, on this machine only.

    It runs until Ctrl-C. Meanwhile, the links that other commands print go to its port.
    """
    api.ui(study, port)
