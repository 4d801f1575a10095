"""Whole drafts, and all the ways to enter one."""

import pytest
from browsers import eventually
from selenium.webdriver import Keys

from dota_draft.advisor.entries import find_placed_heroes
from dota_draft.advisor.preferences import save_pool, saved_pool
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError

pytestmark = pytest.mark.browser

# A ranked game as its player sees it: what is typed, and the hero meant.
GAME = [
    ("ban", "pudge", 14),
    ("ally", "cm", 5),
    ("ally", "JUGG", 8),
    ("enemy", "necro", 36),
    ("enemy", "qop", 39),
    ("ally", "wk", 42),
    ("ally", "anti-m", 1),
    ("enemy", "od", 76),
    ("enemy", "invokr", 74),
    ("enemy", "aa", 68),
    ("ally", "furion", 53),
]


def assert_shows(page, advisor, entered, **options):
    """The slots, the address and the advice all agree with the Python API."""
    groups = {group: [hero for to, _, hero in entered if to == group] for group in ("ally", "enemy", "ban")}
    listed = {group: ",".join(map(str, heroes)) for group, heroes in groups.items() if heroes}
    eventually(page.fields, listed | options)
    advice = advisor.advise(*groups.values(), **options)
    allies, enemies = (sorted(groups[team], key=advice.positions.get) for team in ("ally", "enemy"))
    expected = [*map(hero_name, allies + enemies), f"{advice.win_probability:.0%}", *map(hero_name, groups["ban"])]
    for pick in advice.picks:
        expected += [str(pick.position), pick.name, f"{pick.win_probability:.0%}"]
    if advice.review:
        expected.append(advice.review.verdict)
    page.expect(".filled, #chance, .badge, .take b, .pick .win, .verdict b", *expected)


def test_a_whole_game_by_keyboard(page, full_advisor):
    page.open()
    targets, at = ["ally", "enemy", "ban"], 0
    for step, (group, typed, _) in enumerate(GAME, 1):
        other_team = step == len(GAME) - 1  # the fifth enemy goes in with Shift, from the ally's side
        moves = targets.index("ally" if other_team else group) - at
        at += moves
        page.type((Keys.RIGHT if moves > 0 else Keys.LEFT) * abs(moves), typed, "" if other_team else "\n")
        if other_team:
            page.chord(Keys.SHIFT, Keys.RETURN)
        assert_shows(page, full_advisor, GAME[:step])
    assert len(page.texts(".review li")) == 20 and len(page.texts(".fifth")) == 5
    page.type("axe\n")
    page.expect_part("#message", "already five heroes")
    page.chord(Keys.CONTROL, "z")
    assert_shows(page, full_advisor, GAME[:-1])
    page.type("cm\n")
    page.expect("#message", "Crystal Maiden is already on your team.")
    page.type("cm 4\n")
    page.chord(Keys.ALT, "5")
    second = full_advisor.advise("5:4,8,42,1", [36, 39, 76, 74, 68], 14, position=5).picks[1].hero_id
    page.type(Keys.DOWN, Keys.DOWN, "\n")
    assert page.fields()["ally"] == f"5:4,8,42,1,{second}:5"
    page.chord(Keys.ALT, "n")
    assert_shows(page, full_advisor, [], position="5")


def test_a_whole_game_by_mouse(page, full_advisor):
    page.open()
    page.select("#side", "dire")
    page.select("#rank", "immortal")
    options = {"side": "dire", "rank": "immortal"}
    for step, (group, _, hero) in enumerate(GAME, 1):
        if step < 3:
            page.click(f"#targets [value={group}]")
        page.click(".tile", hero_name(hero), button=2 if group == "enemy" else 0)
    assert_shows(page, full_advisor, GAME, **options)
    page.click("#slot-36")
    assert_shows(page, full_advisor, GAME[:3] + GAME[4:], **options)
    page.click("#undo")
    assert_shows(page, full_advisor, GAME, **options)
    page.click("#undo")
    assert_shows(page, full_advisor, GAME[:-1], **options)
    page.select("#position-5", "2")
    page.expect("#ally .slot:nth-child(2) .filled", "Crystal Maiden")
    page.click("#sort-36")
    by_matchup = full_advisor.advise("5:2,8,42,1", [36, 39, 76, 74, 68], 14, sort=36, **options).picks
    page.expect(".take b", *(pick.name for pick in by_matchup))
    page.click("#targets [value=look]")
    page.click(".tile", "Spectre")
    page.expect_part(".looked .details", "vs Necrophos")


@pytest.mark.parametrize("size", [(375, 553), (390, 800)], ids=str)
def test_a_whole_game_on_a_phone_where_nothing_moves(page, full_advisor, size):
    page.resize(*size)
    page.open()
    page.tap("#views [value=grid]")
    place_of_grid = "#grid", "(node) => node.getBoundingClientRect().toJSON()"
    grid = page.each(*place_of_grid)
    for step, (group, _, hero) in enumerate(GAME, 1):
        if step == 1 or group != GAME[step - 2][0]:
            page.tap(f"#targets [value={group}]")
        page.tap(".tile", hero_name(hero))
        assert page.each(*place_of_grid) == grid
    assert_shows(page, full_advisor, GAME)
    page.tap("#undo")
    assert_shows(page, full_advisor, GAME[:-1])


def test_back_undoes_and_a_reload_keeps_undo_and_the_tab(page, full_advisor):
    page.open("/?ban=14")
    page.type("cm\njugg\n", Keys.RIGHT, "necro\n")
    page.driver.refresh()
    page.settle()
    page.type("qop\n")
    assert_shows(page, full_advisor, GAME[:5])
    page.driver.back()
    assert_shows(page, full_advisor, GAME[:4])
    page.driver.forward()
    assert_shows(page, full_advisor, GAME[:5])
    page.click("#undo")
    assert_shows(page, full_advisor, GAME[:4])
    page.expect("#targets [aria-pressed=true]", "Enemy")


def test_a_double_click_acts_once(page):
    page.open("/?ban=14,1")
    page.click(".take", times=2)
    page.click("#ban .filled", times=2)
    page.click(".tile", "Chen", times=2)
    page.type("ph")
    page.click("#match-2", times=2)
    assert (len(page.texts("#ally .filled")), page.texts("#ban .filled")) == (3, ["Anti-Mage"])
    assert page.fields().keys() == {"ally", "ban"} and not saved_pool() and not page.texts(".details")
    page.click("#ally .filled", times=2)
    assert len(page.texts("#ally .filled")) == 2


def test_keys_do_what_the_player_expects(page):
    page.open("/?ally=5&rank=legend")
    page.each("#rank", "(node) => node.focus()")
    page.type("axe\n")
    assert page.fields() == {"ally": "5,2", "rank": "legend"}
    page.type("lon", Keys.LEFT, Keys.LEFT, "i")
    assert page.value("#search") == "lion"
    page.chord(Keys.CONTROL, "z")
    assert (page.value("#search"), page.fields()["ally"]) == ("lon", "5,2")
    first, second = page.texts(".take b")[:2]
    page.type(Keys.ESCAPE, Keys.RIGHT, Keys.RIGHT, Keys.DOWN, "\n")
    page.type(Keys.RIGHT, Keys.DOWN, "\n")
    page.expect(".starred", second)
    assert (page.texts("#ban .filled"), page.fields()["ally"]) == ([first], "5,2")
    page.type(Keys.LEFT, "phantom")
    page.type(Keys.DOWN, "\n")
    page.expect("#ban .filled", first, "Phantom Lancer")


def test_the_tab_stays_a_clash_goes_to_the_bans_and_stars_follow_other_tabs(page):
    page.open("/?ally=5,8&enemy=36")
    page.click(".tile", "Necrophos")
    page.expect_part("#message", "If both teams picked it, add it as a ban")
    page.click("#slot-36")
    page.expect("#targets [aria-pressed=true]", "Ally")
    page.click("#targets [value=ban]")
    page.click(".tile", "Juggernaut")
    page.type("cm\n")
    assert page.fields() == {"ban": "8,5"}
    save_pool({2})
    page.expect(".starred", "Axe")


def test_a_bad_address_is_reported_as_text(page, full_advisor):
    page.open("/?ally=cm,8,42,1,cm&enemy=<b>x</b>,necro,qop,od,74,aa&ban=pudge&rank=wood")
    for text in ("Crystal Maiden is already on your team", "Unknown hero '<b>x</b>'", "Unknown rank “wood”"):
        page.expect_part("#message", text)
    assert_shows(page, full_advisor, GAME[:-1])


def test_taking_a_pair_under_partner_seats_both_and_keeps_the_partners_heroes(page, full_advisor):
    page.open("/?position=1")
    page.select("#partner_position", "5")
    page.click("#targets [value=partner]")
    page.type("cm\nlich\ndazzle\n")
    filters = {"position": "1", "partner_position": "5", "partner_pool": "5,31,50"}
    best = full_advisor.advise(**filters).duos[0]
    page.click(".take")
    assert page.fields() == filters | {"ally": f"{best.yours.hero_id}:1,{best.partners.hero_id}:5"}
    page.expect("#title", "Best picks")
    page.click("#undo")
    page.expect("#title", "Best two together")
    assert page.fields() == filters


def test_a_party_without_positions_is_done_once_it_takes_a_pair(page):
    page.open("/?partner_position=open")
    page.click(".take")
    page.driver.refresh()
    page.settle()
    assert (len(page.texts("#ally .filled")), page.text("#title")) == (2, "Best picks")
    page.click("#reset")
    page.expect("#title", "Best two together")
    assert "≈ may be as good" in page.text("#subtitle") and "Reasons" not in page.text("#notes")


def test_taking_a_starred_pick_under_pool_keeps_its_star(page):
    save_pool({2, 25})
    page.open("/?only_pool=1")
    page.click("#targets [value=pool]")
    best = page.texts(".take b")[0]
    page.click(".take")
    assert (page.texts("#ally .filled"), saved_pool()) == ([best], {2, 25})


def test_undo_leaves_the_filters_alone(page):
    page.open()
    page.type("cm\njugg\n")
    page.click("#position [value='4']")
    page.select("#partner_position", "open")
    page.select("#side", "dire")
    page.click("#undo")
    page.expect("#ally .filled", "Crystal Maiden")
    assert page.fields() == {"ally": "5", "position": "4", "partner_position": "open", "side": "dire"}


def test_a_new_draft_clears_the_text_and_the_side_and_keeps_your_position(page):
    page.open("/?position=4&side=dire&rank=legend")
    page.click(".take")
    before = page.fields()
    page.type(Keys.RIGHT, "pud")
    page.click("#reset")
    assert (page.value("#search"), page.fields()) == ("", {"position": "4", "rank": "legend"})
    assert page.texts("#targets [aria-pressed=true], #position [aria-pressed=true]") == ["Ally", "4"]
    page.click("#undo")
    page.expect_part("#ignored", "is your pick, at 4")
    assert page.fields() == before


def test_arrows_on_a_position_label_pass_a_teammates_position_without_erasing_it(page):
    page.open("/?ally=11:2,2:1")
    page.each("#position-2", "(node) => node.focus()")
    page.type(Keys.DOWN)
    assert page.fields()["ally"] == "11,2:2"
    page.type(Keys.DOWN)
    assert page.fields()["ally"] == "11:2,2:3"


@pytest.mark.parametrize(
    "typed", [["axe mid", "pa1", "cm5"], ["axe:offlane", "sf mid"], ["пудж 4", "фчу ьшв", "黑鸟"], ["斧王：3，冰女"]]
)
def test_the_page_reads_words_as_the_command_line_does(page, typed):
    expected = ",".join(":".join(map(str, (hero, *positions))) for hero, positions in find_placed_heroes(typed))
    page.open()
    page.click("#search")
    page.type(*(f"{text}\n" for text in typed))
    assert page.fields() == {"ally": expected}
    page.open(f"/?enemy={','.join(typed)}")
    assert page.fields() == {"enemy": expected}


def test_either_support_position_can_be_given(page):
    page.open()
    page.type("cm support\nlion support\n")
    assert sorted(page.texts("#ally .slot:nth-child(n+4) .filled")) == ["Crystal Maiden", "Lion"]
    assert page.fields() == {"ally": "5:support,26:support"}


def test_words_that_name_no_hero_add_none_and_come_back_with_the_command_lines_message(page):
    with pytest.raises(UserError) as refused:
        find_placed_heroes("axe jungle")
    page.open()
    page.type("cm, axe jungle\n")
    assert (page.fields(), page.value("#search")) == ({"ally": "5"}, "axe jungle")
    page.expect("#message", str(refused.value))


def test_a_name_that_is_added_erases_no_message_about_an_earlier_one(page):
    page.open("/?ally=5")
    page.type("cm, zzz, jugg, qqq\n")
    assert (page.fields(), page.value("#search")) == ({"ally": "5,8"}, "zzz, qqq")
    assert all(part in page.text("#message") for part in ("Crystal Maiden is already", "'zzz'", "'qqq'"))


def test_a_refused_board_is_not_redrawn_while_the_player_mends_it(page):
    page.away = True
    page.open("/?ally=5:support,26:support&position=4")
    page.expect_part("#trouble", "same position")
    label = page.driver.find_element("id", "position-5")
    questions = "() => performance.getEntriesByType('resource').filter(({ name }) => name.includes('advice?')).length"
    asked = page.run(questions)
    eventually(lambda: page.run(questions) >= asked + 2)
    assert label == page.driver.find_element("id", "position-5")


def test_an_input_methods_enter_adds_no_hero(page):
    """WebDriver has no input method, so these are the events that Chromium and Firefox, then Safari, send."""
    page.open()
    page.type("ax")
    for details in ({"isComposing": True}, {"keyCode": 229}):
        press = "(details) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', details))"
        page.run(press, {"key": "Enter", "bubbles": True} | details)
    assert page.value("#search") == "ax"
    page.run(press, {"key": "Enter", "bubbles": True})
    page.expect("#ally .filled", "Axe")


def test_a_typed_ally_who_plays_your_position_is_your_pick_until_you_deny_it(page):
    page.open("/?position=4")
    page.type("jugg\n")
    page.expect_part("#subtitle", "for position 4")
    page.type("rubick\n")
    assert page.fields()["ally"] == "8,86:4"
    page.expect_part("#subtitle", "for position 2, 3, 5")
    page.click("#ignored button", "Not mine")
    assert page.fields()["ally"] == "8,86"
    page.expect_part("#subtitle", "for position 4")


def test_once_you_have_picked_your_partners_heroes_head_the_list(page):
    page.open("/?position=1&partner_position=5&partner_pool=chen,cm,lich&ban=lich")
    page.type("jugg\n")
    assert page.texts(".take b")[:2] == ["Chen", "Crystal Maiden"]
    page.expect_part("#subtitle", "for position 5")


def test_a_partners_carry_at_another_position_is_marked(page):
    page.open("/?ally=8:1&partner_position=open&partner_pool=spectre,am")
    page.expect_part("#warnings", "Seldom played at any open position")
    assert all(badge.endswith("?") for badge in page.texts(".one:nth-child(2) .badge"))
    assert page.texts(".unusual")


def test_five_allies_are_not_ahead_of_no_enemies(page):
    page.open("/?ally=8,11,2,5,26")
    page.expect_part(".verdict b", "Too early to say who is ahead")


def test_a_reply_is_shown_only_where_the_pick_changes_it(page, full_advisor):
    page.open("/?ally=2&enemy=36")
    picks = full_advisor.advise(2, 36, replies=10).picks
    changed = [pick.reply.name for pick in picks if pick.reply.is_new]
    assert 0 < len(changed) < len(picks) and page.texts(".reply .name") == changed
