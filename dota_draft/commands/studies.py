"""Verbs that run studies and report them."""

from typing import Annotated

import typer

app = typer.Typer()
Study = Annotated[str, typer.Argument(help="A name in experiments/, or the path of a YAML file.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As for train, and see above.")]


@app.command()
def ablate(study: Study, settings: Settings = None) -> None:
    """Train a study's arms with several seeds, and compare them. Repeating it trains only what is missing."""
    from dota_draft.studies import ablation

    print(f"Study run {ablation.ablate(study, settings or [])}")


@app.command()
def sweep(study: Study, settings: Settings = None) -> None:
    """Search for settings with Optuna's TPE, and write the winner as a recipe."""
    from dota_draft.studies import search

    print(f"Search run {search.sweep(study, settings or [])}")
