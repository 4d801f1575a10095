"""The page's files and its JSON API."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, create_model

from dota_draft.advice_options import option_forms
from dota_draft.advisor.advising import Advisor
from dota_draft.advisor.entries import read_entry, split_entries
from dota_draft.advisor.page.following import Served
from dota_draft.advisor.preferences import save_pool, saved_pool
from dota_draft.advisor.question import ATTRIBUTES, ROLES
from dota_draft.draft.heroes import hero_name, roster
from dota_draft.draft.nicknames import SUGGESTED
from dota_draft.draft.ranks import RANKS
from dota_draft.errors import UserError
from dota_draft.models.tables.positions import POSITION_NAMES

_STATIC = Path(__file__).with_name("static")
# Named here because Python otherwise asks the system, and a Windows registry may call a script text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_QUERY_FIELDS: dict[str, Any] = {form.query_key: (form.type, form.default) for form in option_forms()}
AdviceQuery = create_model("AdviceQuery", __config__=ConfigDict(extra="forbid"), **_QUERY_FIELDS)


def error_response(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _hero(advisor: Advisor, hero: int) -> dict[str, object]:
    listed = roster().get(hero)
    return {
        "id": hero,
        "name": hero_name(hero),
        "attribute": (listed and listed.attribute) or "all",
        "positions": advisor.usual_positions.get(hero, []),
        "trained": bool(hero < len(advisor.games) and advisor.games[hero]),
    }


def _setup(served: Served) -> dict[str, object]:
    """Everything that the page needs apart from an answer. The page polls this, and so notices any change."""
    advisor = served.advisor()
    return {
        "model": asdict(advisor.source),
        "loaded_at": served.loaded_at,
        "trouble": served.trouble,
        "heroes": [_hero(advisor, hero) for hero in sorted({*advisor.heroes, *roster()}, key=hero_name)],
        "positions": POSITION_NAMES if advisor.usual_positions else [],
        "min_games": advisor.default_min_games,
        "ranks": RANKS,
        "roles": ROLES,
        "attributes": ATTRIBUTES,
        "pool": sorted(saved_pool()),
    }


def _reading(advisor: Advisor, text: str) -> dict[str, object]:
    """`problem` is what the command line says of the text. It is empty if the text names one hero."""
    reading: dict[str, object] = {"text": text, "best": [], "others": [], "position": None, "problem": ""}
    try:
        entry = read_entry(text)
        advisor.check_heroes(entry.fits.best)
        reading["best"] = entry.fits.best[:SUGGESTED]
        reading["others"] = (entry.fits.others if entry.fits.best else entry.fits.near_misses())[:SUGGESTED]
        if entry.positions:
            reading["position"] = entry.positions[0] if len(entry.positions) == 1 else "support"
        entry.fits.hero()
    except UserError as error:
        reading["problem"] = str(error)
    return reading


def page_routes(served: Served) -> APIRouter:
    """Handlers are coroutines so that they run one at a time: they share the network and the pool's file."""
    routes = APIRouter()

    @routes.get("/api/setup")
    async def setup() -> Response:
        return JSONResponse(_setup(served))

    @routes.get("/api/heroes")
    async def heroes(text: str = "") -> Response:
        advisor = served.advisor()
        return JSONResponse([_reading(advisor, entry) for entry in split_entries(text)])

    @routes.get("/api/advice")
    async def advice(query: Annotated[AdviceQuery, Query()]) -> Response:  # type: ignore[valid-type]
        answer = served.advisor().advise(**{form.name: getattr(query, form.query_key) for form in option_forms()})
        answer.warnings += served.trouble
        return JSONResponse(asdict(answer))

    @routes.api_route("/api/pool/{hero}", methods=["PUT", "DELETE"])
    async def change_pool(hero: int, request: Request) -> Response:
        served.advisor().check_heroes([hero])
        save_pool(saved_pool() | {hero} if request.method == "PUT" else saved_pool() - {hero})
        return JSONResponse(sorted(saved_pool()))

    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @routes.api_route("/{name:path}", methods=["GET", "HEAD"])
    async def static(name: str) -> Response:
        path = files.get(name or "index.html")
        if not path:
            return error_response(404, "The advisor has no such page.")
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])

    return routes
