"""Verbs that make, judge, use and browse runs."""

from pathlib import Path
from typing import Annotated

import typer

from dota_draft import api
from dota_draft.cli import training
from dota_draft.cli.options import RUN_HELP, AsJson, print_json

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []})
def train(context: typer.Context) -> None:
    """Train one arm, or with -m a grid of them."""
    training.train(context.args)


@app.command()
def evaluate(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    snapshot: Annotated[str | None, typer.Option(help="Default: the one that the model trained on.")] = None,
    split: Annotated[str, typer.Option(help="val, or test. A reading of the test split is recorded.")] = "val",
    replay: Annotated[bool, typer.Option("--replay", help="Also replay the matches' own decisions.")] = False,
    answer_key: Annotated[bool, typer.Option("--answer-key", help="Also compare with a simulation's truth.")] = False,
    min_games: Annotated[int | None, typer.Option(help="Games that make a pair eligible. Default: the run's.")] = None,
    movers: Annotated[
        str | None, typer.Option(metavar="HERO", help="Show the movers against this enemy, and write movers-ID.png.")
    ] = None,
    measures: Annotated[str | None, typer.Option(help="Also these, with intervals: auc,mine.brier.")] = None,
    by: Annotated[str | None, typer.Option(help="Break the measures down by rank, date or length.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge a model on held-out matches: log loss by state, calibration and advice."""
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
        from dota_draft.terminal import note

        movers_figure(evaluation.advice, enemy).savefig(f"movers-{enemy}.png", dpi=150)
        note(f"Wrote movers-{enemy}.png")


@app.command()
def predict(
    boards: Annotated[Path, typer.Argument(help="A table with radiant_team, dire_team and optionally avg_rank_tier.")],
    model: Annotated[str, typer.Option(help=RUN_HELP)],
    as_json: AsJson = False,
) -> None:
    """Print the boards of a file as CSV, with p_radiant, the chance of a Radiant win."""
    from dota_draft.advisor.predictions import print_csv

    rows = api.predict(boards, model)
    if as_json:
        print_json(rows)
    else:
        print_csv(rows)
