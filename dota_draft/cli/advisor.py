"""Verbs that give advice, and that choose and share the model behind it."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from dota_draft import api
from dota_draft.cli.runs import RUN_HELP
from dota_draft.errors import UserError
from dota_draft.words import command

if TYPE_CHECKING:
    from dota_draft.advisor import Advisor
    from dota_draft.models.card import Card

app = typer.Typer()

Model = Annotated[str | None, typer.Option(metavar="RUN", help=f"{RUN_HELP} Default: the pinned one, else the best.")]
Rank = Annotated[
    str | None, typer.Option(help="A medal, herald to immortal, which is scored as divine. Default: the average.")
]
MinGames = Annotated[int | None, typer.Option(min=0, help="Leave out rarer heroes. Default: 1% of the matches.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_HERO_HELP = "A name, nickname, prefix or id; axe:3 also gives the position. Repeat it, or use commas."
_POSITION_HELP = "1 to 5, carry, mid, offlane, support or any. Default: those that your team has open."


def load_advisor(model: str | None) -> "Advisor":
    import torch

    from dota_draft.advisor import Advisor

    # The game is running too. Threads that wait for each other on busy cores are many times slower than one.
    torch.set_num_threads(1)
    return Advisor.load(model)


def _print_model(card: "Card") -> None:
    from dota_draft.advisor.source import describe, model_warnings

    print(describe(card).summary, *(f"Warning: {warning}" for warning in model_warnings(card)), sep="\n")


@app.command()
def advise(
    ally: Annotated[list[str] | None, typer.Option("--ally", "-a", metavar="HERO", help=_HERO_HELP)] = None,
    enemy: Annotated[list[str] | None, typer.Option("--enemy", "-e", metavar="HERO", help="Likewise.")] = None,
    ban: Annotated[list[str] | None, typer.Option("--ban", "-b", metavar="HERO", help="Any number of them.")] = None,
    side: Annotated[str | None, typer.Option(help="radiant or dire. Default: the average.")] = None,
    rank: Rank = None,
    position: Annotated[str | None, typer.Option("--position", "-p", help=_POSITION_HELP)] = None,
    role: Annotated[str | None, typer.Option(help="Only this role, such as initiator or pusher.")] = None,
    attribute: Annotated[str | None, typer.Option(help="Only strength, agility, intelligence or universal.")] = None,
    only_pool: Annotated[bool, typer.Option("--only-pool", help="Only the heroes in your saved pool.")] = False,
    min_games: MinGames = None,
    look_up: Annotated[list[str] | None, typer.Option(metavar="HERO", help="Also show where this hero stands.")] = None,
    sort: Annotated[str | None, typer.Option(metavar="HERO", help="Sort by the effect of this ally or enemy.")] = None,
    party: Annotated[bool, typer.Option("--party", help="Rank the best two heroes together.")] = False,
    partner_position: Annotated[str | None, typer.Option(help="Your partner's position. Implies --party.")] = None,
    partner_pool: Annotated[
        list[str] | None, typer.Option(metavar="HERO", help="The heroes that your partner plays. Implies --party.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many picks to list.")] = 10,
    replies: Annotated[int, typer.Option(min=0, help="How many of them get the enemy's reply.")] = 10,
    details: Annotated[bool, typer.Option("--details", help="Print every reason, with observed win rates.")] = False,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """Rank the heroes that your team could pick next, with reasons. With five allies, explain the draft."""
    from dota_draft.advisor.printing import print_advice
    from dota_draft.draft.nicknames import find_hero

    advice = load_advisor(model).advise(
        ally or (),
        enemy or (),
        ban or (),
        side=side,
        rank=rank,
        position=position,
        role=role,
        attribute=attribute,
        only_pool=only_pool,
        min_games=min_games,
        top=top,
        replies=replies,
        sort=sort,
        look_up=look_up or (),
        party=party,
        partner_position=partner_position,
        partner_pool=partner_pool or (),
    )
    if as_json:
        print(json.dumps(asdict(advice), indent=2))
    else:
        print_advice(advice, details, sorted_by=find_hero(sort) if sort else None)


@app.command()
def counters(
    hero: Annotated[str, typer.Argument(help="A name, nickname, prefix or id.")],
    rank: Rank = None,
    min_games: MinGames = None,
    top: Annotated[int, typer.Option(min=1, help="How many heroes to list at each end. JSON has them all.")] = 5,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """List the heroes that do best and worst against one hero, and beside it."""
    from dota_draft.advisor.printing import print_counters

    found = load_advisor(model).counters(hero, rank=rank, min_games=min_games)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        print_counters(found, top)


@app.command()
def serve(
    model: Model = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8322,
    lan: Annotated[
        bool, typer.Option("--lan", help="Also serve your local network, behind a secret address, for a phone.")
    ] = False,
) -> None:
    """Serve the advisor's page. Without --lan, on this machine only."""
    from dota_draft.advisor.network import open_site, print_addresses
    from dota_draft.advisor.server import page_server

    advisor = load_advisor(model)
    advisor.advise(party=True)  # a fault in the model or the pool shows now, not on the pick timer
    with open_site(port, lan) as site, suppress(KeyboardInterrupt):
        _print_model(advisor.model.card)
        print_addresses(site)
        page_server(advisor, site).run(site.listeners)


def _described(card: "Card") -> dict[str, object]:
    from dota_draft.advisor.source import describe, model_warnings

    return {"model": asdict(describe(card)), "warnings": model_warnings(card)}


def _export_study(name: str, output: str, as_json: bool) -> None:
    path = api.export_study(name, output)
    size = f"{path.stat().st_size / 1e6:.1f} MB"
    told = f"Wrote {path} ({size}), without models or matches. To import it: {command('import', [path])}"
    print(json.dumps({"path": str(path)}, indent=2) if as_json else told)


@app.command()
def export(
    run: Annotated[str, typer.Argument(help=f"{RUN_HELP} Or a study's name or id.")],
    output: Annotated[str, typer.Option("--output", "-o", help="A file, or a folder to name one in.")] = ".",
    as_json: AsJson = False,
) -> None:
    """Write a model as one file that advises anywhere, or a study as one that a co-author can import."""
    from dota_draft.home import write_output
    from dota_draft.models.saved import load_model
    from dota_draft.store.finding import find_model

    if len(run) < 8 and run in api.studies()["name"]:  # so short a name may also begin a run's id
        _export_study(run, output, as_json)
        return
    try:
        source = find_model(run)
    except UserError:
        if not any(run == name or study.startswith(run) for study, name in api.studies()["id", "name"].rows()):
            raise
        _export_study(run, output, as_json)
        return
    card, contents = load_model(source).card, source.read_bytes()
    # The id comes from the file, which may be a stranger's: only its letters and digits go into a path.
    short = "".join(filter(str.isalnum, card.run_id[:8]))
    path = write_output(output, f"dota-draft-{short}.safetensors", contents)
    if as_json:
        print(json.dumps({"path": str(path), **_described(card)}, indent=2))
        return
    _print_model(card)
    print(f"Wrote {path} ({len(contents) / 1e6:.1f} MB). Use it with: {command('serve', ['--model', path])}")


@app.command()
def pin(
    run: Annotated[str | None, typer.Argument(help=RUN_HELP)] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Go back to the best model on the latest matches.")] = False,
    as_json: AsJson = False,
) -> None:
    """Choose the model that advises by default, or show which does."""
    from dota_draft.advisor.choice import choose_model
    from dota_draft.advisor.preferences import pin_model, pinned_model
    from dota_draft.models.saved import load_model

    if clear and run is None:
        pin_model(None)
        print(json.dumps({"pinned": False}) if as_json else "No model is pinned.")
        return
    path = choose_model(run)
    card = load_model(path).card
    if run is not None:
        pin_model(path)
    if as_json:
        print(json.dumps({"pinned": bool(pinned_model()), **_described(card)}, indent=2))
        return
    print("Pinned:" if pinned_model() else "No model is pinned. The advisor is:")
    _print_model(card)


@app.command()
def pool(
    heroes: Annotated[list[str] | None, typer.Argument(help="Heroes to add.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove these heroes instead.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Empty the pool first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or change your hero pool. Its heroes are ranked however rare they are."""
    from dota_draft.advisor.answer import named
    from dota_draft.advisor.preferences import save_pool, saved_pool
    from dota_draft.advisor.question import find_heroes
    from dota_draft.draft.heroes import hero_name

    given, saved = set(find_heroes(heroes or ())), set() if clear else saved_pool()
    if given or clear:
        save_pool(saved - given if remove else saved | given)
    listed = [named(hero) for hero in sorted(saved_pool(), key=hero_name)]
    if as_json:
        print(json.dumps([asdict(hero) for hero in listed], indent=2))
    elif listed:
        print(f"Your pool: {', '.join(hero.name for hero in listed)}")
    else:
        print("Your pool is empty. Add heroes to it, as in: dota-draft pool axe lina")
