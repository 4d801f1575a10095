"""Verbs that make, judge and use runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dota_draft import api
from dota_draft.cli.options import RUN_HELP, AsJson, print_json
from dota_draft.errors import UserError
from dota_draft.home import groups, options
from dota_draft.terminal import note, print_table

if TYPE_CHECKING:
    from dota_draft.run import Run

app = typer.Typer()
_MOVERS_HELP = "Show whom the model moves furthest from the tier list against this enemy, and write movers-ID.png."
_HYDRA_PRINTS = {"--cfg", "-c", "--info", "-i", "--hydra-help", "--version"}  # with one of these, nothing trains
_CONFIG_DIR_HELP = "Also look for config files in this folder, such as arch/mine.yaml."
_COLUMNS = ("1v1", "3v2", "5v4", "5v5", "scored", "uniform")


# The words of `train` are Hydra's, so Typer passes them on unread.
@app.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []},
    options_metavar="[-m] [--json] [KEY=VALUE]...",
)
def train(
    context: typer.Context,
    config_dir: Annotated[Path | None, typer.Option("--config-dir", "-cd", help=_CONFIG_DIR_HELP)] = None,
) -> None:
    """Train one model, or with -m a grid of them.

    Each KEY=VALUE is a Hydra override, and each model is an MLflow run. A finished run with the same settings, matches
    and code is reused, unless you add retrain=true.

    \b
    dota-draft train recipe=best snapshot=NAME
    dota-draft train arch=transformer mask=uniform seed=0 epochs=24
    dota-draft train -m arch=transformer,set,linear mask=complete,uniform

    With -m, workers=N trains N runs at once, threads=N sets each one's threads, and ray=ADDRESS sends them to a Ray
    cluster. --json prints the runs as JSON, `--cfg job` prints every key with its value, and --info shows where Hydra
    found them.
    """
    arguments = [word for word in context.args if word not in ("-r", "--run")]  # Hydra's default
    if config_dir:
        from dota_draft.runs.compose import config_dir_word

        arguments = [config_dir_word(config_dir), *arguments]
    flags = {word.partition("=")[0] for word in arguments if word.startswith("-")}
    words = [word for word in arguments if not word.startswith("-")]
    if flags & {"-h", "--help"}:
        choices = (f"  {group}={'|'.join(options(group))}" for group in groups())
        print(context.get_help(), "\nConfig groups:", *choices, sep="\n")
    elif flags & {"-sc", "--shell-completion"}:
        raise UserError("Hydra's completion does not know our verbs. Run: dota-draft --install-completion")
    elif flags & _HYDRA_PRINTS:
        if flags & {"-m", "--multirun"} or len(flags & _HYDRA_PRINTS) > 1:
            raise UserError("--cfg and --info describe one run. Give one of them, without -m.")
        from dota_draft.launch import hydra_main

        hydra_main(arguments)
    elif others := flags - {"-m", "--multirun", "--json"}:
        raise UserError(f"train does not take {min(others)}. See: dota-draft train --help")
    elif flags - {"--json"}:
        try:
            runs = api.train_grid(*words)
        except UserError as error:
            _print_runs(getattr(error, "finished", []), "--json" in flags)
            raise
        _print_runs(runs, "--json" in flags)
    else:
        _print_runs([api.train(*words)], "--json" in flags)


def _print_runs(runs: Sequence["Run"], as_json: bool) -> None:
    if as_json:
        print_json([{"id": run.id, "name": run.name, "params": run.params, "metrics": run.metrics} for run in runs])
        return
    for label in dict.fromkeys(run.record.snapshot_label for run in runs):
        print(f"Snapshot {label}")
    for source in sorted({run.record.mask_source for run in runs} - {"fixed"}):
        print(f"The mask follows {source}.")
    tables: dict[str, list[list[str]]] = {}
    constants: dict[str, str] = {}
    for run in runs:
        title, losses = _losses(run)
        tables.setdefault(title, []).append([run.name, run.id[:8], *(f"{losses[column]:.4f}" for column in _COLUMNS)])
        constants.setdefault(title, f"{losses['constant']:.4f}")
    for title, rows in tables.items():
        constant = ["constant forecast", "", *(constants[title] for _ in _COLUMNS)]
        print_table(f"{title}; lower is better", ["arm", "run", *_COLUMNS], [*rows, constant], text_columns=2)
    if runs:
        print("\nCompare runs in MLflow: dota-draft ui", flush=True)


def _losses(run: "Run") -> tuple[str, dict[str, float]]:
    """A title that says which matches judged it, and its log loss by state."""
    record, eval_set = run.record, run.eval_set
    if not eval_set:
        title = "A refit trains on every match, so it cannot be judged on them. The validation log loss of run"
        return f"{title} {record.refit_of[:8]},\nwhich trained on the training split alone", run.model.card.val_log_loss
    if record.settings["eval_snapshot"] is not None:
        title = f"Log loss on the {eval_set.split} matches of {eval_set.snapshot}"
    elif eval_set.fold:
        title = f"Log loss on the held-out fold of {eval_set.snapshot}"
    else:
        title = f"Validation log loss on {eval_set.snapshot}"
    prefix = f"{eval_set.folder(record)}{eval_set.split_name}/log_loss/"
    return title, {name.removeprefix(prefix): value for name, value in run.metrics.items() if name.startswith(prefix)}


@app.command()
def evaluate(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    snapshot: Annotated[str | None, typer.Option(help="The snapshot that judges. Default: the model's own.")] = None,
    split: Annotated[
        str, typer.Option(help="val, test, or trainval for all but test. Each reading of test is recorded.")
    ] = "val",
    replay: Annotated[bool, typer.Option("--replay", help="Also take the replay score.")] = False,
    answer_key: Annotated[bool, typer.Option("--answer-key", help="Also compare with a simulation's truth.")] = False,
    min_games: Annotated[int | None, typer.Option(help="Override the run's `diagnostics.min_games`.")] = None,
    movers: Annotated[str | None, typer.Option(metavar="HERO", help=_MOVERS_HELP)] = None,
    measures: Annotated[
        str | None, typer.Option(help="Also take these measures, with intervals, such as auc,mine.brier.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="Split the measures by rank, date, length, pick or a column.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge a model on held-out matches.

    It prints the log loss by state, the calibration and the measures of advice, and adds what is new to the run. It
    refuses matches that the model may have trained on.
    """
    from dota_draft.draft.nicknames import find_hero
    from dota_draft.evaluation.picks.pair_scores import movers_against
    from dota_draft.runs.evaluation import print_evaluation

    enemy = None if movers is None else find_hero(movers)
    given = {"replay": replay or None, "answer_key": answer_key or None, "min_games": min_games}
    asked = {key: value for key, value in given.items() if value is not None}
    evaluation = api.evaluate(run, snapshot, split, measures or (), by, **asked)
    if enemy is not None:
        movers_against(evaluation.advice["movers"], enemy)  # raises before anything is printed
    if as_json:
        print_json(evaluation)
    else:
        print_evaluation(evaluation, enemy)
    if enemy is not None:
        from dota_draft.evaluation.figures import movers_figure

        movers_figure(evaluation.advice, enemy).savefig(f"movers-{enemy}.png", dpi=150)
        note(f"Wrote movers-{enemy}.png")


@app.command()
def predict(
    boards: Annotated[Path, typer.Argument(help="A table with radiant_team, dire_team and optionally avg_rank_tier.")],
    model: Annotated[str | None, typer.Option(metavar="RUN", help=f"{RUN_HELP} Default: the advisor's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add Radiant's win chance to each board in a file.

    It prints the rows as CSV, with the new column `p_radiant`.
    """
    from dota_draft.advisor.predictions import print_csv

    rows = api.predict(boards, model)
    if as_json:
        print_json(rows)
    else:
        print_csv(rows)
