"""Verbs that run studies and report them."""

import gc
from typing import Annotated, Any

import typer

from dota_draft import api
from dota_draft.errors import UserError

app = typer.Typer()
Study = Annotated[str, typer.Argument(help="A name in experiments/, or the path of a YAML file.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)]

GC_THRESHOLD = 100_000  # at Python's default, rescanning torch's and MLflow's objects slows every import and query


def _report(study: Any, rebuild: bool) -> None:
    from dota_draft.studies.report import print_summary, write_report

    print_summary(study)
    page = write_report(study, rebuild)
    print(f"\nReport: {page}\nCompare runs in MLflow: dota-draft ui", flush=True)


@app.command()
def ablate(study: Study, settings: Settings = None) -> None:
    """Train a study's arms with several seeds, and report how they compare.

    Repeating the command trains only what is missing. Settings are those of `train`, where a list of values makes an
    axis of the grid, and: seeds, folds, measures, by, baseline, margin, advice_margin, name, workers, threads, ray.

    Example: dota-draft ablate masking snapshot=NAME seeds=5 epochs=24
    """
    gc.set_threshold(GC_THRESHOLD)
    try:
        _report(api.ablate(study, *settings or []), rebuild=False)
    except UserError as failure:
        if getattr(failure, "any_finished", False):  # some cells failed, and the rest can be reported
            _report(api.load_study(failure.parent_id), rebuild=False)  # type: ignore[attr-defined]
        raise


@app.command()
def sweep(study: Study, settings: Settings = None) -> None:
    """Search for settings with Optuna's TPE, and write the winner as a recipe.

    Repeating the command carries on to the total asked for. Settings are those of `train`, and: trials, minutes,
    objective, startup, prune, name, workers, threads, ray.

    Example: dota-draft sweep schedule snapshot=NAME arch=set trials=30
    """
    _report(api.sweep(study, *settings or []), rebuild=False)


@app.command()
def report(
    name: Annotated[str, typer.Argument(help="A study that has run, the start of its run id, or `runs`.")],
    settings: Settings = None,
) -> None:
    """Rebuild a study's summary, page, figures and tables from MLflow.

    Settings: snapshot, measures, by, diagnostics.*, baseline, margin, advice_margin. What the runs lack is measured
    from their saved models, and nothing trains. The name `runs` stands for runs made by `train`,
    which any of their settings can select.

    Example: dota-draft report runs arch=set,linear epochs=4
    """
    gc.set_threshold(GC_THRESHOLD)
    _report(api.load_study(name, *settings or []), rebuild=True)
