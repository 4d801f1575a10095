import mimetypes
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest

from dota_draft.advisor.page import server
from dota_draft.advisor.preferences import pin_model, saved_pool

REQUESTS = (("GET", "/"), ("GET", "/page.js"), ("GET", "/api/advice"), ("GET", "/api/setup"), ("PUT", "/api/pool/2"))


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=address, trust_env=False) as client:
        yield client


def test_only_the_page_itself_is_answered(client, address):
    assert urlsplit(address).hostname == "127.0.0.1"
    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "http://127.0.0.1:1"}):
        for method, path in REQUESTS:
            assert client.request(method, path, headers=headers).status_code == 403
    assert not saved_pool()
    assert client.put("/api/pool/2", headers={"Origin": address}).json() == [2]
    assert client.get("/%2e%2e/server.py").status_code == 404


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("ally=axe&enemy=2", "Axe is entered as an ally and as an enemy"),
        ("ally=1,2,3,4,5,6", "6 allies"),
        ("rank=wood", "Unknown rank 'wood'"),
        ("top=many", "top='many'"),
        ("alies=axe", "alies='axe'"),
        ("ban=" + "1," * 3000, "over 4,096 bytes"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_requests_get_a_plain_message(client, query, message):
    response = client.get(f"/api/advice?{query}")
    assert response.is_client_error and message in response.json()["error"]


def test_a_busy_port_gets_a_plain_message(command, model_file, address):
    assert "Choose another" in command("serve", "--model", model_file, "--port", urlsplit(address).port, fails=True)


def test_media_types_do_not_come_from_the_system(client, monkeypatch):
    mimetypes.init()
    expected = {"page.js": "text/javascript", "page.css": "text/css", "icon.svg": "image/svg+xml", "": "text/html"}
    for suffix in (".js", ".css", ".svg", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert {name: client.get(f"/{name}").headers["content-type"].split(";")[0] for name in expected} == expected


def test_lan_answers_nothing_without_its_secret(serving, advisor, monkeypatch, capsys):
    monkeypatch.setattr(server, "lan_addresses", lambda: ["127.0.0.2"])  # loopback stands in for the network
    with serving(advisor, lan=True) as site, httpx.Client(trust_env=False) as client:
        for url in site.urls:
            bare = url.removesuffix(f"{site.prefix}/")
            for method, path in REQUESTS:
                for wrong in (bare, bare + site.prefix[:-1]):
                    refused = client.request(method, wrong + path)
                    assert refused.status_code == 403 and site.prefix[1:] not in refused.text
        assert not saved_pool()
        assert all(client.request(method, site.urls[1] + path[1:]).is_success for method, path in REQUESTS)
        assert client.get(site.urls[1], headers={"Host": "evil.example"}).status_code == 403
        monkeypatch.setattr("sys.stdout.isatty", lambda: True)
        server.print_addresses(site)
        printed = capsys.readouterr().out
        assert site.urls[1] in printed and "█" in printed
    with server.open_site(0, lan=True) as again:
        assert again.prefix != site.prefix and len(again.prefix) > 20


def test_lan_takes_only_private_addresses_that_are_up(monkeypatch, command, model_file):
    addresses = {
        "docker": "172.17.0.1",
        "lo": "127.0.0.1",
        "modem": "203.0.113.5",
        "old": "10.0.0.2",
        "wifi": "192.168.1.7",
    }
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=at)] for name, at in addresses.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: entries)
    monkeypatch.setattr("psutil.net_if_stats", lambda: {name: SimpleNamespace(isup=name != "old") for name in entries})
    assert server.lan_addresses() == ["192.168.1.7", "172.17.0.1"]
    entries.clear()
    assert "no local network" in command("serve", "--lan", "--port", 0, "--model", model_file, fails=True)


@pytest.mark.parametrize("named", [False, True])
def test_the_server_follows_the_advisor_unless_a_model_is_named(command, model_file, monkeypatch, named):
    started = []
    monkeypatch.setattr(server, "serve", lambda served, port, lan: started.append(served))
    command("serve", *(["--model", "starter"] if named else []))
    assert started[0].advisor().source.run_id == "starter"
    command("pin", model_file)
    assert (started[0].advisor().source.run_id == "starter") == named


def test_a_model_that_cannot_be_loaded_leaves_the_earlier_one_answering_with_a_warning(serving, advisor, home):
    (broken := home / "broken.safetensors").write_text("not a model")
    pin_model(broken)
    with serving(advisor, follows=True) as site, httpx.Client(base_url=site.urls[0], trust_env=False) as client:
        answer = client.get("api/advice").json()
        assert answer["model"]["run_id"] == advisor.source.run_id and "broken.safetensors" in answer["warnings"][-1]
        pin_model(None)
        answer = client.get("api/advice").json()
        assert answer["model"]["run_id"] == "starter" and "broken" not in str(answer["warnings"])
