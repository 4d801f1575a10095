"""The advisor's page and its JSON API, for this machine only."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict

from dota_draft.advisor.advice import Advisor
from dota_draft.advisor.preferences import save_pool, saved_pool
from dota_draft.advisor.question import ATTRIBUTES, RANKS, ROLES
from dota_draft.draft.heroes import hero_name, name_key, roster
from dota_draft.draft.nicknames import beginnings, spellings
from dota_draft.errors import UserError

LOOPBACK = "127.0.0.1"
MAX_REQUEST = 4096  # bytes of address or body; naming every hero takes half of that
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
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
    role: str | None = None
    attribute: str | None = None
    only_pool: bool = False
    min_games: int | None = None
    top: int = 10
    replies: int = 0


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _refusal(request: Request, port: int) -> Response | None:
    """Another site can reach loopback through the player's browser, under its own Origin or a rebound Host."""
    hosts = [f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")]
    host = request.headers.get("host", "").lower()
    if host not in hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _error(403, f"The advisor answers only its own page. Open http://{hosts[0]}/")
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


def create_app(advisor: Advisor, port: int) -> FastAPI:
    """Handlers are coroutines so that they run one at a time: they share the network and the pool's file."""
    app = FastAPI(openapi_url=None)
    app.add_exception_handler(UserError, lambda _, error: _error(400, str(error)))
    app.add_exception_handler(OSError, lambda _, error: _error(500, str(error)))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _error(400, f"{first['loc'][1]}={first['input']!r}: {first['msg']}.")

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, port) or await respond(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/api/setup")
    async def setup() -> Response:
        heroes = [_hero(advisor, hero) for hero in sorted(advisor.heroes, key=hero_name)]
        choices = {"ranks": RANKS, "roles": ROLES, "attributes": ATTRIBUTES, "min_games": advisor.default_floor}
        return JSONResponse({"heroes": heroes, "pool": sorted(saved_pool()), **choices})

    @app.get("/api/advice")
    async def advice(query: Annotated[AdviceQuery, Query()]) -> Response:
        options = query.model_dump(exclude={"ally", "enemy", "ban"})
        return JSONResponse(asdict(advisor.advise(query.ally, query.enemy, query.ban, **options, allow_full=True)))

    @app.api_route("/api/pool/{hero}", methods=["PUT", "DELETE"])
    async def pool(hero: int, request: Request) -> Response:
        advisor.check_heroes([hero])
        save_pool(saved_pool() | {hero} if request.method == "PUT" else saved_pool() - {hero})
        return JSONResponse(sorted(saved_pool()))

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def listen(port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def page_server(advisor: Advisor, listener: socket.socket) -> uvicorn.Server:
    """Start it with `.run([listener])`."""
    return uvicorn.Server(
        uvicorn.Config(create_app(advisor, listener.getsockname()[1]), log_level="warning", ws="none")
    )
