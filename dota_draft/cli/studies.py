"""Verbs that run studies and report them."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from dota_draft import api
from dota_draft.cli.options import AsJson, Settings, print_json
from dota_draft.errors import UserError
from dota_draft.terminal import printable

app = typer.Typer()
Study = Annotated[str, typer.Argument(help="A name in experiments/, or the path of a YAML file.")]
_DRY_RUN_HELP = (
    "Only list the runs that are stored and that would train, with the likely time. That is extrapolated from a few "
    "steps on this machine, even with a Ray cluster. With seeds=auto it covers the first round."
)
Tables = Annotated[bool, typer.Option("--tables", help="Also print the full tables.")]


def _show(study: Any, tables: bool, as_json: bool, quick: bool, titles: bool = True) -> None:
    from dota_draft.store.links import has_own_ui
    from dota_draft.studies.report.contents import as_plain_data
    from dota_draft.studies.report.printing import print_summary

    page, link = api.report(study, quick, titles), api.link(study)
    if as_json:
        print_json(as_plain_data(study) | {"report": page, "link": link})
        return
    print(file=sys.stderr)  # parts it from the progress lines
    print_summary(study, tables)
    print(f"Report: {page}")
    more = "" if tables else "Add --tables for the full tables. "
    print(f"{more}Its runs in MLflow:" if has_own_ui() else f"{more}Its runs in MLflow, with `dota-draft ui` running:")
    print(link, flush=True)


def _run_and_show(run: Callable[[], Any], tables: bool, as_json: bool) -> None:
    try:
        _show(run(), tables, as_json, quick=True)
    except UserError as failure:
        if getattr(failure, "any_finished", False):  # some cells failed, and the rest can be reported
            _show(api.load_study(failure.parent_id), tables, as_json, quick=True)  # type: ignore[attr-defined]
        raise


@app.command()
def ablate(
    study: Study,
    settings: Settings = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help=_DRY_RUN_HELP)] = False,
    tables: Tables = False,
    as_json: AsJson = False,
) -> None:
    """Compare a study's models over several seeds, and report.

    Repeating the command trains only what is missing. Any override of `train` goes to every arm, and a list of values
    makes an axis of the grid. The study's own keys are name, seeds, minutes, first_seed, folds, measures, by, baseline,
    margin, advice_margin and movers. It also takes workers, threads and ray.

    seeds=auto adds seeds until the comparisons are decided, or its minutes run out.

    \b
    dota-draft ablate masking snapshot=NAME seeds=auto minutes=30
    """
    if not dry_run:
        _run_and_show(lambda: api.ablate(study, *settings or []), tables, as_json)
        return
    planned = api.dry_run(study, *settings or [])
    if as_json:
        print_json({"cells": planned.cells.to_dicts(), "seconds": planned.seconds, "workers": planned.workers})
    else:
        planned.print()


@app.command()
def sweep(study: Study, settings: Settings = None, tables: Tables = False, as_json: AsJson = False) -> None:
    """Search for the best settings with Optuna.

    It uses the TPE sampler, and writes the winner as a recipe. Repeating the command carries on to the total asked for.
    Any override of `train` is fixed for all trials. The search's own keys are name, trials, minutes, objective, startup
    and prune. It also takes workers, threads and ray.

    \b
    dota-draft sweep schedule snapshot=NAME arch=set trials=30
    """
    _run_and_show(lambda: api.sweep(study, *settings or []), tables, as_json)


@app.command()
def confirm(
    search: Annotated[str, typer.Argument(help="A search that has run, or the start of its run id.")],
    settings: Settings = None,
    tables: Tables = False,
    as_json: AsJson = False,
) -> None:
    """Check a search's winner against the untuned model.

    It runs the ablation NAME-confirmed on five fresh seeds, and takes the settings of `ablate`. With
    eval_snapshot=OTHER the matches are fresh too.
    """
    _run_and_show(lambda: api.confirm(search, *settings or []), tables, as_json)


@app.command()
def rerun(
    name: Annotated[str, typer.Argument(help="A study that was imported, or the start of its run id.")],
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Train an imported study again, and compare the numbers.

    It needs the same matches, and runs only shipped code. It takes the settings of `ablate` or `sweep`, such as workers
    and device.
    """
    done = api.rerun(name, *settings or [])
    page = api.report(done.study, quick=True)
    if as_json:
        print_json(
            {
                "id": done.study.parent_id,
                "report": page,
                "findings": done.findings,
                "differences": done.differences.to_dicts(),
            }
        )
        return
    print(*map(printable, done.findings), sep="\n")
    done.table.print()
    print(f"\nReport: {page}")


@app.command()
def report(
    name: Annotated[str, typer.Argument(help="A study that has run, the start of its run id, or `runs`.")],
    settings: Settings = None,
    tables: Tables = False,
    titles: Annotated[
        bool, typer.Option(help="Whether the PDF figures have titles. Leave them out for a paper.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Rebuild a study's summary, page, figures and tables.

    Nothing trains: a measure that the runs lack is taken from their saved models. It takes the keys snapshot, measures,
    by, baseline, margin, advice_margin, movers, arm and `diagnostics.*`. split=test judges the study on the test split,
    and records that it was read.

    In place of a study, the name `runs` compares runs made by `train`. Any of their settings selects them.

    \b
    dota-draft report masking measures=3v2,worth by=rank
    dota-draft report runs arch=set,linear epochs=4
    """
    _show(api.load_study(name, *settings or []), tables, as_json, quick=False, titles=titles)
