"""The page in Chromium. One browser and one server are shared, because each costs more than a test."""

import shutil
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from dota_draft.advisor.preferences import save_pool, saved_pool
from dota_draft.draft.heroes import hero_name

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
LATE = "/?ally=8,11,2,5&enemy=36,44,26,7"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 664}

# The visible texts that are under 11 px, or under 4.5:1 against what lies behind them.
HARD_TO_READ = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (brush.fillStyle of colours) brush.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((level) => ((level / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const layers = (node) => (node ? [...layers(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const shown = [...document.querySelectorAll("body *")].filter((node) => hasText(node) && node.checkVisibility());
  return shown.filter((node) => {
    const { color, fontSize } = getComputedStyle(node);
    const ratio = luminance([...layers(node), color]) / luminance(layers(node));
    return parseFloat(fontSize) < 11 || Math.max(ratio, 1 / ratio) < 4.5;
  }).map((node) => node.textContent);
}"""
# Whether each element is on the screen with nothing over it.
UNCOVERED = """(nodes) => nodes.map((node) => {
  const { left, top, width, height } = node.getBoundingClientRect();
  return [top + 2, top + height - 2].every((y) => node.contains(document.elementFromPoint(left + width / 2, y)));
})"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def tab(browser, address):
    return browser.new_page(base_url=address, has_touch=True)


@pytest.fixture
def page(tab, address):
    """Fails the test on any script error, blocked resource or request to another host."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: (
            message.type == "error" and "net::" not in message.text and faults.append(message.text)
        ),
        "request": lambda request: request.url.startswith(address) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size(LAPTOP)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("about:blank")
    assert not faults


@pytest.fixture
def quick_retries(page):
    """The page asks again after 0.1 s, in place of 1.5."""

    def shortened(route):
        script = route.fetch().text()
        assert "RETRY = 1500" in script
        route.fulfill(body=script.replace("RETRY = 1500", "RETRY = 100"), content_type="text/javascript")

    page.route("**/server.js", shortened, times=1)


def settle(page, path=None):
    if path:
        page.goto(path)
    page.wait_for_selector("#advice[aria-busy=false]", state="attached")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def fields(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def assert_tab(page, name):
    expect(page.locator("#targets [aria-pressed=true]")).to_have_attribute("value", name)


def assert_shows(page, advisor, entered, **options):
    """The slots, the address and the advice all agree with the Python API."""
    groups = {group: [hero for to, _, hero in entered if to == group] for group in ("ally", "enemy", "ban")}
    expect(page.locator(".filled")).to_have_count(len(entered))
    settle(page)
    listed = {group: ",".join(map(str, heroes)) for group, heroes in groups.items() if heroes}
    assert fields(page) == listed | options
    advice = advisor.advise(*groups.values(), **options)
    allies, enemies = (sorted(groups[team], key=advice.positions.get) for team in ("ally", "enemy"))
    expected = [*map(hero_name, allies + enemies), f"{advice.win_probability:.0%}", *map(hero_name, groups["ban"])]
    for pick in advice.picks:
        expected += [str(pick.position), pick.name, f"{pick.win_probability:.0%}"]
    if advice.review:
        expected.append(advice.review.verdict)
    assert texts(page, ".filled, #chance, .badge, .take b, .pick .win, .verdict b") == expected


def test_a_whole_game_by_keyboard(page, full_advisor):
    settle(page, "/")
    targets, at = ["ally", "enemy", "ban"], 0
    for step, (group, typed, _) in enumerate(GAME, 1):
        other_team = step == len(GAME) - 1  # the fifth enemy goes in with Shift, from the ally's side
        moves = targets.index("ally" if other_team else group) - at
        press(page, *["ArrowRight" if moves > 0 else "ArrowLeft"] * abs(moves))
        at += moves
        page.keyboard.insert_text(typed)
        press(page, "Shift+Enter" if other_team else "Enter")
        assert_shows(page, full_advisor, GAME[:step])
    assert len(texts(page, ".review li")) == 20 and len(texts(page, ".fifth")) == 5
    assert not page.evaluate(HARD_TO_READ)
    page.keyboard.type("axe\n")
    expect(page.locator("#message")).to_contain_text("already five heroes")
    press(page, "Control+z")
    assert_shows(page, full_advisor, GAME[:-1])
    page.keyboard.type("cm\n")
    expect(page.locator("#message")).to_have_text("Crystal Maiden is already on your team.")
    page.keyboard.type("cm 4\n")
    press(page, "Alt+5")
    settle(page)
    second = full_advisor.advise("5:4,8,42,1", [36, 39, 76, 74, 68], 14, position=5).picks[1].hero_id
    press(page, "ArrowDown", "ArrowDown", "Enter")
    assert fields(page)["ally"] == f"5:4,8,42,1,{second}:5"
    press(page, "Alt+n")
    assert_shows(page, full_advisor, [])


def test_a_whole_game_by_mouse(page, full_advisor):
    settle(page, "/")
    page.select_option("#side", "dire")
    page.select_option("#rank", label="Immortal (as Divine)")
    options = {"side": "dire", "rank": "immortal"}
    for step, (group, _, hero) in enumerate(GAME, 1):
        if step < 3:
            page.click(f"#targets [value={group}]")
        page.click(f'.tile:text-is("{hero_name(hero)}")', button="right" if group == "enemy" else "left")
    assert_shows(page, full_advisor, GAME, **options)
    page.click("#slot-36")
    assert_shows(page, full_advisor, GAME[:3] + GAME[4:], **options)
    page.click("#undo")
    assert_shows(page, full_advisor, GAME, **options)
    page.click("#undo")
    assert_shows(page, full_advisor, GAME[:-1], **options)
    page.select_option("#position-5", "2")
    expect(page.locator("#ally .slot").nth(1)).to_contain_text("Crystal Maiden")
    page.click("#sort-36")
    by_matchup = full_advisor.advise("5:2,8,42,1", [36, 39, 76, 74, 68], 14, sort=36, **options).picks
    expect(page.locator(".take b")).to_have_text([pick.name for pick in by_matchup])
    page.click("#targets [value=look]")
    page.click('.tile:text-is("Spectre")')
    expect(page.locator(".looked .details")).to_contain_text("vs Necrophos")
    assert not page.evaluate(HARD_TO_READ)


def test_a_whole_game_on_a_phone_where_nothing_moves(page, full_advisor):
    page.set_viewport_size(PHONE)
    settle(page, "/")
    page.tap("#views [value=grid]")
    grid = page.locator("#grid").bounding_box()
    for step, (group, _, hero) in enumerate(GAME, 1):
        if step == 1 or group != GAME[step - 2][0]:
            page.tap(f"#targets [value={group}]")
        page.tap(f'.tile:text-is("{hero_name(hero)}")')
        settle(page)
        assert page.locator("#grid").bounding_box() == grid
    assert_shows(page, full_advisor, GAME)
    page.tap("#undo")
    page.tap("#views [value=advice]")
    assert_shows(page, full_advisor, GAME[:-1])
    assert all(page.eval_on_selector_all(".slot, #search, .pick:nth-child(-n+4)", UNCOVERED))
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [390, 664]
    assert not page.evaluate(HARD_TO_READ)


def test_back_undoes_and_a_reload_keeps_undo_and_the_tab(page, full_advisor):
    settle(page, "/?ban=14")
    page.keyboard.type("cm\njugg\n")
    press(page, "ArrowRight")
    page.keyboard.type("necro\n")
    page.reload()
    settle(page)
    page.keyboard.type("qop\n")
    assert_shows(page, full_advisor, GAME[:5])
    page.go_back()
    assert_shows(page, full_advisor, GAME[:4])
    page.click("#undo")
    assert_shows(page, full_advisor, GAME[:3])
    assert_tab(page, "enemy")
    page.go_forward()
    assert_shows(page, full_advisor, GAME[:4])


def test_a_double_click_acts_once(page):
    def double_click(selector):
        page.locator(selector).first.dblclick(delay=60)  # time for the page to change under the pointer
        settle(page)

    settle(page, "/?ban=14,1")
    double_click(".take")
    double_click("#ban .filled")
    double_click('.tile:text-is("Chen")')
    page.keyboard.type("ph")
    double_click("#match-2")
    assert (len(texts(page, "#ally .filled")), texts(page, "#ban .filled")) == (3, ["Anti-Mage"])
    assert fields(page).keys() == {"ally", "ban"} and not saved_pool() and not page.locator(".details").count()
    double_click("#ally .filled")
    assert len(texts(page, "#ally .filled")) == 2


def test_keys_do_what_the_player_expects(page):
    settle(page, "/?ally=5&rank=legend")
    page.focus("#rank")
    page.keyboard.type("axe\n")
    assert fields(page) == {"ally": "5,2", "rank": "legend"}
    page.keyboard.type("lon")
    press(page, "ArrowLeft", "ArrowLeft", "i")
    expect(page.locator("#search")).to_have_value("lion")
    press(page, "Control+z")
    expect(page.locator("#search")).to_have_value("lon")
    assert fields(page)["ally"] == "5,2"
    assert_tab(page, "ally")
    settle(page)
    first, second = texts(page, ".take b")[:2]
    press(page, "Escape", "ArrowRight", "ArrowRight", "ArrowDown", "Enter")
    expect(page.locator(".take b").first).to_have_text(second)
    press(page, "ArrowRight", "ArrowDown", "Enter")
    expect(page.locator(".starred")).to_have_text(second)
    assert (texts(page, "#ban .filled"), fields(page)["ally"]) == ([first], "5,2")
    page.set_viewport_size({"width": 1280, "height": 540})
    for key in ("ArrowDown", "ArrowUp"):
        press(page, *[key] * 9)
        press(page, "ArrowDown")
        assert page.eval_on_selector_all(".chosen", UNCOVERED) == [True]


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "suspended"])
def test_a_silent_server_leaves_no_old_answer_and_is_tried_again(page, quick_retries, full_advisor, stopped):
    settle(page, "/?ban=14&ally=5")
    held = []
    page.route("**/api/**", lambda route: route.abort() if stopped else held.append(route))
    page.keyboard.type("jugg\n")
    expect(page.locator("#chance")).to_have_text("–")
    expect(page.locator("#trouble")).to_contain_text("not answering")
    assert not page.locator(".pick, #threats *, #length *, #share:visible, .tile.up, .tile.down").count()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#trouble")).to_be_empty(timeout=15_000)
    assert_shows(page, full_advisor, GAME[:3])


def test_the_tab_stays_a_clash_goes_to_the_bans_and_stars_follow_other_tabs(page, quick_retries):
    settle(page, "/?ally=5,8&enemy=36")
    page.click('.tile:text-is("Necrophos")')
    expect(page.locator("#message")).to_contain_text("If both teams picked it, add it as a ban")
    page.click("#slot-36")
    assert_tab(page, "ally")
    page.click("#targets [value=ban]")
    page.click('.tile:text-is("Juggernaut")')
    page.keyboard.type("cm\n")
    assert fields(page) == {"ban": "8,5"}
    save_pool({2})
    expect(page.locator(".starred")).to_have_text("Axe")


def test_ten_picks_show_late_in_a_draft_whatever_the_filters_say(page):
    settle(page, f"{LATE}&min_games=-3&only_pool=1")
    expect(page.locator("#ignored")).to_contain_text("Min. games is not a whole number")
    expect(page.locator("#ignored")).to_contain_text("Your pool is empty")
    assert page.eval_on_selector_all(".pick", UNCOVERED) == [True] * 10
    assert not page.evaluate(HARD_TO_READ)


def test_a_party_takes_two_heroes_at_once(page, full_advisor):
    settle(page, "/?ally=2&position=1&partner_position=5")
    best = full_advisor.advise(2, position=1, partner_position=5).duos[0]
    page.click(".take")
    assert fields(page) == {"ally": f"2,{best.yours.hero_id}:1,{best.partners.hero_id}:5"}


def test_a_bad_address_is_reported_as_text(page, full_advisor):
    settle(page, "/?ally=cm,8,42,1,cm&enemy=<b>x</b>,necro,qop,od,74,aa&ban=pudge&rank=wood")
    for text in ("Crystal Maiden is already on your team", "“<b>x</b>” does not name one hero", "Unknown rank “wood”"):
        expect(page.locator("#message")).to_contain_text(text)
    assert_shows(page, full_advisor, GAME[:-1])


def test_a_model_without_tables_works_behind_the_lans_secret(tab, serving, advisor, monkeypatch):
    monkeypatch.setattr("dota_draft.advisor.server.lan_addresses", lambda: ["127.0.0.2"])
    with serving(advisor, lan=True) as site:
        settle(tab, site.urls[1])
        tab.keyboard.type("cm\n")
        expect(tab.locator(".take b")).to_have_text([pick.name for pick in advisor.advise("cm").picks])
        assert not tab.locator(".badge, .slot select, .fifth, .whisker, #position:visible").count()
        tab.goto("about:blank")
