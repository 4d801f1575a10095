"""Verbs that make, judge, use and browse runs."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
RUN_HELP = "An MLflow run id, a unique prefix of one, or the path of a saved model."


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []})
def train(context: typer.Context) -> None:
    """Train one arm, or with -m a grid of them."""
    from dota_draft.train import run

    run(context.args)


@app.command()
def evaluate(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    snapshot: Annotated[str | None, typer.Option(help="Default: the one that the model trained on.")] = None,
    split: Annotated[str, typer.Option(help="val, or test. A reading of the test split is recorded.")] = "val",
    replay: Annotated[bool, typer.Option("--replay", help="Also replay the matches' own decisions.")] = False,
    answer_key: Annotated[bool, typer.Option("--answer-key", help="Also compare with a simulation's truth.")] = False,
    min_games: Annotated[int | None, typer.Option(help="Games that make a pair eligible. Default: the run's.")] = None,
    movers: Annotated[int | None, typer.Option(help="Write movers-ID.png for the enemy with this hero id.")] = None,
) -> None:
    """Judge a model on held-out matches: log loss by state, calibration and advice."""
    from dota_draft.tracking.evaluate import evaluate_run

    asked = {"replay": replay, "answer_key": answer_key} | ({} if min_games is None else {"min_games": min_games})
    evaluate_run(run, snapshot, split, asked, movers)


@app.command()
def predict(
    boards: Annotated[Path, typer.Argument(help="CSV with radiant_team, dire_team and optionally avg_rank_tier.")],
    model: Annotated[str, typer.Option(help=RUN_HELP)],
) -> None:
    """Print the boards of a CSV file with p_radiant, the chance of a Radiant win."""
    from dota_draft.advisor.predict import predict_file

    predict_file(boards, model)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for this store, on this machine only."""
    from dota_draft.errors import redact
    from dota_draft.tracking.run import close_dead_runs
    from dota_draft.tracking.store import open_store, store_errors, tracking_uri

    if tracking_uri().startswith("http"):
        print(f"Runs are on an MLflow server, which has its own UI: {redact(tracking_uri())}")
        return
    with store_errors():
        close_dead_runs(store := open_store())
    socket.create_server(("127.0.0.1", port)).close()  # a port in use is named here, before the log is silenced
    page = f"#/experiments/{store.experiment_id}/runs?workflowType=machine_learning"
    print(f"Open http://127.0.0.1:{port}/{page} (Ctrl-C stops it)", flush=True)
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),  # not an argument: other users can read a command line
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",  # otherwise fetched from the internet
    }
    server = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    server += ["--uvicorn-opts", "--log-level critical"]
    os.execve(sys.executable, [sys.executable, *server], {**os.environ, **settings})
