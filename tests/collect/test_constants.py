import shutil
import time

import pytest
from opendota_server import START, Server, make_world

from dota_draft.collect.constants import NewConstants, fetch_tables, refresh_constants
from dota_draft.collect.opendota import connect
from dota_draft.draft.constants import read_rows, shipped_table
from dota_draft.draft.dates import patch_starts, patches_between
from dota_draft.draft.heroes import hero_name, ids_by_name, shipped_roster
from dota_draft.draft.nicknames import Fits, find_hero

NEW_HERO = {"id": 170, "name": "npc_dota_hero_quill", "localized_name": "Quillon", "primary_attr": None, "roles": None}


@pytest.fixture
def service(home):
    with Server(make_world(1000, hours=1), START, time.time) as server, connect(server.url, "", None) as api:
        yield server, api


def test_the_route_gives_the_shipped_tables_their_form(service):
    assert fetch_tables(service[1]) == {name: read_rows(shipped_table(name)) for name in ("heroes", "patches")}


def test_new_heroes_and_patches_go_to_the_home_and_stay(home, service):
    server, api = service
    server.constants["heroes"]["170"] = NEW_HERO
    server.constants["heroes"]["36"]["localized_name"] = "Renamed"
    server.constants["patch"].append({"name": "9.99", "date": "2040-01-01T00:00:00.000Z"})
    assert refresh_constants(api) == NewConstants(["Quillon"], ["9.99"])
    del server.constants["heroes"]["170"]
    assert refresh_constants(api) == NewConstants([], [])
    assert (find_hero("quil"), find_hero("necro"), hero_name(36)) == (170, 36, "Necrophos")
    assert patches_between(2_208_988_800, 2_208_988_801) == ["9.99"]
    assert 170 not in shipped_roster() and (home / "data" / "constants" / "heroes.json").exists()


@pytest.mark.parametrize("hero", [NEW_HERO | {"id": 10**6}, NEW_HERO | {"localized_name": "\x1b[2J"}, {"id": 170}, 7])
def test_a_changed_table_is_named_and_not_stored(home, service, hero, capsys):
    server, api = service
    server.constants["heroes"]["170"] = hero
    assert refresh_constants(api) == NewConstants([], [])
    assert "/constants reply has changed" in capsys.readouterr().err
    assert not (home / "data").exists()


def test_the_tables_follow_the_home(home, service, tmp_path_factory, monkeypatch):
    server, api = service
    server.constants["heroes"]["170"] = NEW_HERO
    server.constants["patch"].append({"name": "9.99", "date": "2040-01-01T00:00:00.000Z"})
    refresh_constants(api)

    def known():
        typed = 170 in Fits.of("quil").best
        return hero_name(170) == "Quillon", "quillon" in ids_by_name(), typed, "9.99" in patch_starts()

    assert all(known())
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path_factory.mktemp("other")))
    assert not any(known())
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(home))
    assert all(known())
    shutil.rmtree(home / "data")
    assert not any(known())
