"""The advisor's page and its JSON API."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from dota_draft.advisor.advice import Advisor
from dota_draft.advisor.network import Site
from dota_draft.advisor.preferences import save_pool, saved_pool
from dota_draft.advisor.question import ATTRIBUTES, ROLES
from dota_draft.draft.heroes import hero_name, name_key, roster
from dota_draft.draft.nicknames import beginnings, spellings
from dota_draft.draft.ranks import RANKS
from dota_draft.errors import UserError
from dota_draft.models.positions import POSITION_NAMES

_STATIC = Path(__file__).with_name("static")
# Named here because Python otherwise asks the system, and a Windows registry may call a script text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
MAX_REQUEST = 4096  # bytes of address or body; naming every hero takes half of that
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class AdviceQuery(BaseModel):
    """Named as the options of `dota-draft advise` are."""

    model_config = ConfigDict(extra="forbid")
    ally: list[str] = []
    enemy: list[str] = []
    ban: list[str] = []
    side: str | None = None
    rank: str | None = None
    position: str | None = None
    role: str | None = None
    attribute: str | None = None
    only_pool: bool = False
    min_games: int | None = None
    top: int = 10
    replies: int = 0
    sort: str | None = None
    look_up: list[str] = []
    party: bool = False
    partner_position: str | None = None
    partner_pool: list[str] = []


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _refusal(request: Request, site: Site) -> Response | None:
    """Another site can reach the server through the player's browser, under its own Origin or a rebound Host."""
    start = request.scope["raw_path"][: len(site.prefix)]
    if not secrets.compare_digest(start, site.prefix.encode()):
        return _error(403, "This address lacks the advisor's secret. Scan the code that dota-draft serve printed.")
    host = request.headers.get("host", "").lower()
    if host not in site.hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _error(403, "The advisor answers only its own page. Open the address that dota-draft serve printed.")
    address = len(request.scope["raw_path"]) + len(request.scope["query_string"])
    if max(address, int(request.headers.get("content-length", 0))) > MAX_REQUEST:
        return _error(413, f"The request is over {MAX_REQUEST:,} bytes. Name each hero once.")
    return None


def _hero(advisor: Advisor, hero: int) -> dict[str, object]:
    listed, name = roster().get(hero), hero_name(hero)
    return {
        "id": hero,
        "name": name,
        "attribute": listed.attribute if listed else "all",
        "roles": listed.roles if listed else [],
        "spellings": [str(hero), *spellings().get(hero, [name_key(name)])],
        "beginnings": beginnings(name),
        "trained": hero not in advisor.untrained,
    }


def create_app(advisor: Advisor, site: Site) -> FastAPI:
    """Handlers are coroutines so that they run one at a time: they share the network and the pool's file."""
    app, routes = FastAPI(openapi_url=None), APIRouter(prefix=site.prefix)
    app.add_exception_handler(UserError, lambda _, error: _error(400, str(error)))
    app.add_exception_handler(OSError, lambda _, error: _error(500, str(error)))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _error(400, f"{first['loc'][1]}={first['input']!r}: {first['msg']}.")

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, site) or await respond(request)
        response.headers.update(_HEADERS)
        return response

    @routes.get("/api/setup")
    async def setup() -> Response:
        heroes = [_hero(advisor, hero) for hero in sorted(advisor.heroes, key=hero_name)]
        choices = {"ranks": RANKS, "roles": ROLES, "attributes": ATTRIBUTES, "min_games": advisor.default_floor}
        positions = [] if advisor.model.position_rates is None else POSITION_NAMES
        return JSONResponse({"heroes": heroes, "pool": sorted(saved_pool()), "positions": positions, **choices})

    @routes.get("/api/advice")
    async def advice(query: Annotated[AdviceQuery, Query()]) -> Response:
        options = query.model_dump(exclude={"ally", "enemy", "ban"})
        return JSONResponse(asdict(advisor.advise(query.ally, query.enemy, query.ban, **options)))

    @routes.get("/api/pool")
    async def read_pool() -> Response:
        return JSONResponse(sorted(saved_pool()))

    @routes.api_route("/api/pool/{hero}", methods=["PUT", "DELETE"])
    async def change_pool(hero: int, request: Request) -> Response:
        advisor.check_heroes([hero])
        save_pool(saved_pool() | {hero} if request.method == "PUT" else saved_pool() - {hero})
        return JSONResponse(sorted(saved_pool()))

    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @routes.api_route("/{name:path}", methods=["GET", "HEAD"])
    async def static(name: str) -> Response:
        path = files.get(name or "index.html")
        if not path:
            return _error(404, "The advisor has no such page.")
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])

    app.include_router(routes)
    return app


def page_server(advisor: Advisor, site: Site) -> uvicorn.Server:
    """Start it with `.run(site.listeners)`."""
    return uvicorn.Server(uvicorn.Config(create_app(advisor, site), log_level="warning", ws="none"))
