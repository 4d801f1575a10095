"""Verbs that give advice, and that choose and share the model behind it."""

from collections.abc import Callable
from dataclasses import asdict
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from dota_draft import api
from dota_draft.advice_options import MIN_GAMES_HELP, RANK_HELP, option_forms
from dota_draft.caller import torch_threads
from dota_draft.cli.options import RUN_HELP, AsJson, print_json, print_result
from dota_draft.errors import require
from dota_draft.words import command

app = typer.Typer()

Model = Annotated[str | None, typer.Option(metavar="RUN", help=f"{RUN_HELP} Default: the pinned one, else the best.")]
_DETAILS_HELP = "Also print every reason and reply, the tier list, the unranked heroes, and where the model comes from."
_OWN_DEFAULTS = {"replies": 10}  # from Python, replies come only on request
THREADS = 1  # the game is running too, and threads that wait for each other on busy cores are many times slower


def _with_advice_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a verb's signature. This puts --enemy and the rest of `AdviceOptions` there, for `**options`."""
    added = []
    for form in option_forms():
        option = typer.Option(*form.flags, help=form.help, metavar="HERO" if form.type == list[str] else None)
        default = _OWN_DEFAULTS.get(form.name, form.default)
        added.append(
            Parameter(form.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[form.type, option])
        )
    *own, _ = signature(verb).parameters.values()
    verb.__signature__ = Signature([*added, *own])  # type: ignore[attr-defined]
    return verb


@app.command()
@_with_advice_options
def advise(
    *,
    details: Annotated[bool, typer.Option("--details", help=_DETAILS_HELP)] = False,
    model: Model = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Rank the heroes that your team could pick next.

    Each pick comes with its win chance and its reasons. With five allies, it explains the finished draft instead.

    \b
    dota-draft advise --ally cm --enemy necro --ban pudge --rank legend
    """
    from dota_draft.cli.advice_text import print_advice

    require("top", options["top"], whole=True, at_least=1)  # only a script has a use for an answer without picks
    with torch_threads(THREADS):
        advice = api.advise(model=model, **options)
    if as_json:
        print_json(advice)
    else:
        print_advice(advice, details, options["sort"])


@app.command()
def counters(
    hero: Annotated[str, typer.Argument(help="The hero's name, nickname, prefix or id.")],
    rank: Annotated[str | None, typer.Option(help=RANK_HELP)] = None,
    min_games: Annotated[int | None, typer.Option(help=MIN_GAMES_HELP)] = None,
    top: Annotated[int, typer.Option(min=1, help="How many heroes to list at each end. JSON has them all.")] = 5,
    details: Annotated[bool, typer.Option("--details", help="Also print where the model comes from.")] = False,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """List who does best and worst against a hero, and with it.

    The figures leave out both heroes' own strengths, so a weak hero can be the best counter and still a poor pick.
    """
    from dota_draft.cli.advice_text import print_counters

    with torch_threads(THREADS):
        found = api.counters(hero, model, rank=rank, min_games=min_games)
    if as_json:
        print_json(found)
    else:
        print_counters(found, top, details)


@app.command()
def serve(
    model: Model = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = api.PAGE_PORT,
    lan: Annotated[
        bool, typer.Option("--lan", help="Also serve your local network, behind a secret address, for a phone.")
    ] = False,
) -> None:
    """Serve the advisor's page for a browser or a phone.

    Without --lan, only this machine can reach it. Unless --model names a model, it follows updates and pins.
    """
    with torch_threads(THREADS):
        api.serve(model, port, lan)


@app.command()
def export(
    run: Annotated[str, typer.Argument(help=f"{RUN_HELP} Or a study's name or id.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The file, or a folder to put it in.")] = ".",
    as_json: AsJson = False,
) -> None:
    """Write a model or a study as one file to share.

    A model's file advises anywhere: give it to --model or to `pin`. A study's file is for `import`, and holds no models
    and no matches.
    """
    path, notice = api.export(run, output)
    wrote = f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)"
    if as_json:
        print_json({"path": path} | (asdict(notice) if notice else {}))
    elif notice:
        print(f"{notice}\n{wrote}. To advise with it: {command('pin', [path])}")
    else:
        print(f"{wrote}, without models, matches or code. To import it: {command('import', [path])}")


@app.command()
def pin(
    run: Annotated[str | None, typer.Argument(help=RUN_HELP)] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Unpin, so that the best model advises again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Choose the model that advises, or show which does.

    `dota-draft runs` lists your models, and `starter` names the one that ships. A pinned file must stay where it is.
    """
    if clear and run is None:
        api.unpin()
    pinned, notice = api.pin(run)
    heading = "Pinned:" if pinned else "No model is pinned. The advisor is:"
    undo = "\nTo unpin it: dota-draft pin --clear" if pinned else ""
    print_result({"pinned": pinned} | asdict(notice), f"{heading}\n{notice}{undo}", as_json)


@app.command()
def pool(
    heroes: Annotated[list[str] | None, typer.Argument(help="Heroes to add.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove these heroes instead.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Empty the pool first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or change your hero pool.

    The advisor ranks these heroes however rare they are. The stars on its page edit the same list.

    \b
    dota-draft pool cm lion 'witch doctor'
    """
    listed = api.pool(heroes or (), remove, clear)
    if as_json:
        print_json(listed)
    elif listed:
        print(f"Your pool: {', '.join(hero.name for hero in listed)}")
    else:
        print("Your pool is empty. Add heroes to it, as in: dota-draft pool axe lina")
