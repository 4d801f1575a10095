"""A page that stays open while its server updates, stops or stalls."""

from urllib.parse import urlsplit

import pytest
from opendota_server import world_of
from starter_world import matches_after_starter

from dota_draft import api
from dota_draft.advisor import Advisor
from dota_draft.advisor.page.server import open_site
from dota_draft.advisor.preferences import saved_pool

pytestmark = pytest.mark.browser


def port_of(site):
    return urlsplit(site.urls[0]).port


def update():
    made_up = matches_after_starter(300)
    matches = world_of(made_up).with_columns(match_id=made_up.match_id)
    assert api.update(matches, epochs=1, min_lineups=0).switched
    return Advisor.load()


def assert_advised_by(page, advisor):
    advice = advisor.advise("cm")
    page.expect("#basis", advice.basis)
    page.expect(".take b", *(pick.name for pick in advice.picks))
    page.expect("#chance", f"{advice.win_probability:.0%}")
    assert page.each("#min_games", "(node) => node.placeholder") == [str(advice.min_games)]


def test_an_open_page_follows_an_update_and_a_pin(page, serving, model_file):
    starter = Advisor.load()
    with serving(starter, follows=True) as site:
        page.open(f"{site.urls[0]}?ally=5")
        assert_advised_by(page, starter)
        page.type("pud")
        assert_advised_by(page, update())
        assert "300 matches" in page.text("#basis") and ", plus " in page.text("#basis")
        assert page.value("#search") == "pud"
        api.pin(model_file)  # it has no positions, and a hero that the roster lacks
        assert_advised_by(page, Advisor.load())
        assert "Hero 180" in page.texts(".tile") and not page.texts(".slot select, #position:not([hidden])")


def test_an_open_page_notices_a_restart_with_another_model(page, serving):
    with serving(starter := Advisor.load(), follows=True) as site:
        page.open(f"{site.urls[0]}?ally=5")
        port = port_of(site)
    page.expect_part("#trouble", "not answering")
    updated = update()
    assert updated.default_min_games != starter.default_min_games
    with serving(updated, port=port, follows=True):
        assert_advised_by(page, updated)
        page.expect("#trouble", "")


def test_stars_and_names_wait_under_one_banner_until_the_server_is_back(page, serving, full_advisor):
    with serving(full_advisor) as site:
        page.open(f"{site.urls[0]}?ally=5")
        port = port_of(site)
    page.away = True
    page.type("jugg\npudge\n")
    page.click("#undo")
    page.click("#targets [value=pool]")
    page.click(".tile", "Axe")
    page.expect_part("#trouble", "Waiting to be sent: “jugg”, starring Axe.")
    assert page.text("#message") == ""
    with serving(full_advisor, port=port):
        page.expect(".take b", *(pick.name for pick in full_advisor.advise("cm,jugg").picks))
        page.expect("#alerts p", "", "")
        assert (page.texts(".starred"), saved_pool(), page.fields()) == (["Axe"], {2}, {"ally": "5,8"})


def test_a_waiting_name_that_cannot_be_read_is_reported(page, serving, full_advisor):
    with serving(full_advisor) as site:
        page.open(site.urls[0])
        port = port_of(site)
    page.away = True
    page.type("zzz\nqqq\njugg\n")
    with serving(full_advisor, port=port):
        page.expect("#ally .filled", "Juggernaut")
        assert "'zzz'" in page.text("#message") and "'qqq'" in page.text("#message")


def test_a_stalled_server_leaves_no_old_answer(page, serving, full_advisor):
    with serving(full_advisor) as site:
        page.open(f"{site.urls[0]}?ally=5")
        port = port_of(site)
    page.away = True
    with open_site(port):  # it takes connections, and answers none
        page.click(".tile", "Juggernaut")
        page.expect("#chance", "–")
        page.expect_part("#trouble", "not answering")
        assert not page.texts(".pick, #threats *, #length *, #share:not([hidden]), .tile.up, .tile.down")


def test_a_model_without_tables_works_behind_the_lans_secret(page, serving, advisor, monkeypatch):
    monkeypatch.setattr("dota_draft.advisor.page.server.lan_addresses", lambda: ["127.0.0.2"])
    with serving(advisor, lan=True) as site:
        for url in site.urls:
            page.open(url)
            page.type("cm\n")
            page.expect(".take b", *(pick.name for pick in advisor.advise("cm").picks))
            assert not page.texts(".badge, .slot select, .fifth, .whisker, #position:not([hidden])")
        page.click(".pick .star")
        assert saved_pool() == {advisor.advise("cm").picks[0].hero_id}
        port = port_of(site)
    with serving(advisor, lan=True, port=port):  # with a new secret
        page.expect_part("#trouble", "Scan the code")
