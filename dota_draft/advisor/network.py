"""Where the page can be reached: loopback, and on request this machine's addresses on its local networks."""

import io
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

import psutil
import segno

from dota_draft.errors import UserError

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
