"""Verbs that give advice, and that choose and share the model behind it."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dota_draft.commands.runs import RUN_HELP
from dota_draft.errors import UserError

if TYPE_CHECKING:
    from dota_draft.advisor import Advisor
    from dota_draft.models.card import Card

app = typer.Typer()

Model = Annotated[str | None, typer.Option(metavar="RUN", help=f"{RUN_HELP} Default: the pinned one, else the best.")]
_HERO_HELP = "A name, nickname, prefix or id. Repeat it, or use commas."


def load_advisor(model: str | None) -> "Advisor":
    import torch

    from dota_draft.advisor import Advisor

    # The game is running too. Threads that wait for each other on busy cores are many times slower than one.
    torch.set_num_threads(1)
    return Advisor.load(model)


def _print_model(card: "Card") -> None:
    from dota_draft.advisor.provenance import describe, model_warnings

    print(describe(card).summary, *(f"Warning: {warning}" for warning in model_warnings(card)), sep="\n")


@app.command()
def advise(
    ally: Annotated[list[str] | None, typer.Option("--ally", "-a", metavar="HERO", help=_HERO_HELP)] = None,
    enemy: Annotated[list[str] | None, typer.Option("--enemy", "-e", metavar="HERO", help="Likewise.")] = None,
    ban: Annotated[list[str] | None, typer.Option("--ban", "-b", metavar="HERO", help="Likewise.")] = None,
    side: Annotated[str | None, typer.Option(help="radiant or dire. Default: the average.")] = None,
    rank: Annotated[str | None, typer.Option(help="A medal, herald to immortal. Default: the average.")] = None,
    role: Annotated[str | None, typer.Option(help="Only this role, such as carry or support.")] = None,
    attribute: Annotated[str | None, typer.Option(help="Only strength, agility, intelligence or universal.")] = None,
    only_pool: Annotated[bool, typer.Option("--only-pool", help="Only the heroes in your saved pool.")] = False,
    min_games: Annotated[
        int | None, typer.Option(min=0, help="Leave out rarer heroes, except your pool. Default: 1% of the matches.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many picks to list.")] = 10,
    replies: Annotated[int, typer.Option(min=0, help="How many of them get the enemy's best reply.")] = 10,
    model: Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Rank the heroes that your team could pick next, with reasons."""
    from dota_draft.advisor.printing import print_advice

    advice = load_advisor(model).advise(
        ally or (),
        enemy or (),
        ban or (),
        side=side,
        rank=rank,
        role=role,
        attribute=attribute,
        only_pool=only_pool,
        min_games=min_games,
        top=top,
        replies=replies,
    )
    if as_json:
        print(json.dumps(asdict(advice), indent=2))
    else:
        print_advice(advice)


@app.command()
def serve(
    model: Model = None, port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8322
) -> None:
    """Serve the advisor's page, on this machine only."""
    from dota_draft.advisor.server import LOOPBACK, listen, page_server

    advisor = load_advisor(model)
    advisor.advise()  # a fault in the model or the pool shows now, not on the pick timer
    with listen(port) as listener, suppress(KeyboardInterrupt):
        _print_model(advisor.model.card)
        print(f"Open http://{LOOPBACK}:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
        page_server(advisor, listener).run([listener])


@app.command()
def export(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A file, or a folder for dota-draft-RUN.safetensors.")
    ] = Path(),
) -> None:
    """Write a model as one file, which advises with no MLflow store or snapshot."""
    from dota_draft.home import replacing
    from dota_draft.models.saved import load_model
    from dota_draft.tracking.finding import find_model

    source = find_model(run)
    card, contents = load_model(source).card, source.read_bytes()
    # The id comes from the file, which may be a stranger's: only its letters and digits go into a path.
    short = "".join(filter(str.isalnum, card.run_id[:8]))
    path = output / f"dota-draft-{short}.safetensors" if output.is_dir() else output
    if path.exists() and path.read_bytes() != contents:
        raise UserError(f"{path} already exists. Delete it, or choose another name with --output.")
    with replacing(path) as scratch:
        scratch.write_bytes(contents)
    _print_model(card)
    print(f"Wrote {path} ({len(contents) / 1e6:.1f} MB). Use it with: dota-draft serve --model {path}")


@app.command()
def pin(
    run: Annotated[str | None, typer.Argument(help=RUN_HELP)] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Go back to the best model on the latest matches.")] = False,
) -> None:
    """Choose the model that advises by default, or show which does."""
    from dota_draft.advisor.choice import choose_model
    from dota_draft.advisor.preferences import pin_model, pinned_model
    from dota_draft.models.saved import load_model

    if clear and run is None:
        pin_model(None)
        print("No model is pinned.")
        return
    path = choose_model(run)
    card = load_model(path).card
    if run is not None:
        pin_model(path)
    print("Pinned:" if pinned_model() else "No model is pinned. By validation loss on the latest matches, the best is:")
    _print_model(card)


@app.command()
def pool(
    heroes: Annotated[list[str] | None, typer.Argument(help="Heroes to add.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove these heroes instead.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Empty the pool first.")] = False,
) -> None:
    """Show or change your hero pool. Its heroes are ranked however rare they are."""
    from dota_draft.advisor.preferences import save_pool, saved_pool
    from dota_draft.advisor.question import find_heroes
    from dota_draft.draft.heroes import hero_name

    named, saved = set(find_heroes(heroes or ())), set() if clear else saved_pool()
    if named or clear:
        save_pool(saved - named if remove else saved | named)
    names = ", ".join(sorted(map(hero_name, saved_pool())))
    print(f"Your pool: {names}" if names else "Your pool is empty. Add to it with: dota-draft pool HERO...")
