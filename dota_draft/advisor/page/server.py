"""Serving the page on loopback, and on request on this machine's local networks."""

import io
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

import psutil
import segno
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from dota_draft.advisor.page.following import Served
from dota_draft.advisor.page.routes import error_response, page_routes
from dota_draft.advisor.preferences import saved_pool
from dota_draft.advisor.source import ModelNotice
from dota_draft.errors import UserError

MAX_REQUEST = 4096  # bytes of address or body; naming every hero takes half of that
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
LOOPBACK = "127.0.0.1"
# Home routers mostly use the first. Docker, WSL and VPNs mostly use the other two.
_LOCAL_NETWORKS = [IPv4Network(network) for network in ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12")]


@dataclass(frozen=True)
class Site:
    listeners: list[socket.socket]  # loopback first
    prefix: str  # that every path must start with: "/SECRET", or "" on loopback alone

    @property
    def urls(self) -> list[str]:
        return ["http://{}:{}{}/".format(*listener.getsockname(), self.prefix) for listener in self.listeners]

    @property
    def hosts(self) -> list[str]:
        """The Host headers that mean this server."""
        port = self.listeners[0].getsockname()[1]
        names = ["localhost", *(listener.getsockname()[0] for listener in self.listeners)]
        return [f"{name}:{port}".removesuffix(":80") for name in names]


def lan_addresses() -> list[str]:
    """Private addresses only, so that a machine with a public one never serves the internet. The likeliest first."""
    running = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = []
    for interface, entries in psutil.net_if_addrs().items():
        if interface in running:
            addresses += [IPv4Address(entry.address) for entry in entries if entry.family == socket.AF_INET]
    return [str(address) for network in _LOCAL_NETWORKS for address in dict.fromkeys(addresses) if address in network]


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port))
    except OSError as error:
        raise UserError(f"Cannot listen on {address}:{port}: {error.strerror}. Choose another with --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def open_site(port: int, lan: bool = False) -> Iterator[Site]:
    """Port 0 takes any free one. With `lan` the secret is new each time, and is needed on loopback too."""
    addresses = lan_addresses() if lan else []
    if lan and not addresses:
        raise UserError("This machine is on no local network. Connect it to the phone's Wi-Fi, or leave out --lan.")
    with ExitStack() as opened:
        loopback = opened.enter_context(_listen(LOOPBACK, port))
        others = [opened.enter_context(_listen(address, loopback.getsockname()[1])) for address in addresses]
        yield Site([loopback, *others], f"/{secrets.token_urlsafe(16)}" if lan else "")


def print_addresses(site: Site) -> None:
    here, *elsewhere = site.urls
    if elsewhere:
        code = io.StringIO()
        segno.make(elsewhere[0], error="l").terminal(code, compact=True)
        if sys.stdout.isatty():  # a log has no use for the code, and may not be able to encode it
            print(code.getvalue(), end="")
        print(f"On a phone on the same network, scan the code or open {' or '.join(elsewhere)}")
        print("Anyone on that network who has the address can see the page and change your pool.")
    print(f"Open {here} (Ctrl-C stops it)", flush=True)


def _refusal(request: Request, site: Site) -> tuple[int, str] | None:
    """Another site can reach the server through the player's browser, under its own Origin or a rebound Host."""
    start = request.scope["raw_path"][: len(site.prefix)]
    if not secrets.compare_digest(start, site.prefix.encode()):
        return 403, "This address lacks the advisor's secret. Scan the code that dota-draft serve printed."
    host = request.headers.get("host", "").lower()
    if host not in site.hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "The advisor answers only its own page. Open the address that dota-draft serve printed."
    address = len(request.scope["raw_path"]) + len(request.scope["query_string"])
    if max(address, int(request.headers.get("content-length", 0))) > MAX_REQUEST:
        return 413, f"The request is over {MAX_REQUEST:,} bytes. Name each hero once."
    return None


def page_server(served: Served, site: Site) -> uvicorn.Server:
    """Start it with `.run(site.listeners)`."""
    app = FastAPI(openapi_url=None)
    app.add_exception_handler(UserError, lambda _, error: error_response(400, str(error)))
    app.add_exception_handler(OSError, lambda _, error: error_response(500, str(error)))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(400, f"{first['loc'][1]}={first['input']!r}: {first['msg']}.")

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = _refusal(request, site)
        response = error_response(*refusal) if refusal else await respond(request)
        response.headers.update(_HEADERS)
        return response

    app.include_router(page_routes(served), prefix=site.prefix)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))


def serve(served: Served, port: int, lan: bool) -> None:
    saved_pool()  # so that a fault in the pool's file shows at start-up, not in the middle of a draft
    with open_site(port, lan) as site, suppress(KeyboardInterrupt):
        print(ModelNotice.of(served.advisor().model.card))
        print_addresses(site)
        page_server(served, site).run(site.listeners)
