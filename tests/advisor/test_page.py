import shutil
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from dota_draft.advisor.preferences import saved_pool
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


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=address, trust_env=False) as client:
        yield client


def test_only_the_page_itself_is_answered(client, address):
    assert urlsplit(address).hostname == "127.0.0.1"
    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "http://127.0.0.1:1"}):
        for method, path in (("GET", "/"), ("GET", "/api/advice"), ("PUT", "/api/pool/2")):
            assert client.request(method, path, headers=headers).status_code == 403
    assert not saved_pool()
    assert client.put("/api/pool/2", headers={"Origin": address}).json() == [2]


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


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, address):
    """Fails the test on any script error, blocked resource or request to another host."""
    page, faults = browser.new_page(base_url=address, viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def settle(page, path=None):
    if path:
        page.goto(path)
    page.wait_for_selector("#advice[aria-busy=false]")


def assert_shows(page, advisor, entered, **options):
    """The slots, the address and the advice all agree with the Python API."""
    settle(page)
    groups = {group: [hero for to, _, hero in entered if to == group] for group in ("ally", "enemy", "ban")}
    listed = {group: ",".join(map(str, heroes)) for group, heroes in groups.items() if heroes}
    assert dict(parse_qsl(urlsplit(page.evaluate("location.href")).query)) == listed | options
    advice = advisor.advise(*groups.values(), **options, allow_full=True)
    assert page.locator("#chance, .take b, .pick .win, .filled").all_text_contents() == [
        *map(hero_name, groups["ally"]),
        f"{advice.win_probability:.1%}",
        *map(hero_name, groups["enemy"] + groups["ban"]),
        *(text for pick in advice.picks for text in (pick.name, f"{pick.win_probability:.1%}")),
    ]


def test_a_whole_game_by_keyboard(page, advisor):
    settle(page, "/")
    targets, at = ["ally", "enemy", "ban"], 0
    for step, (group, typed, _) in enumerate(GAME, 1):
        other_team = step == len(GAME) - 1  # the fifth enemy goes in with Shift, from the ally's side
        moves = targets.index("ally" if other_team else group) - at
        for _ in range(abs(moves)):
            page.keyboard.press("ArrowRight" if moves > 0 else "ArrowLeft")
        at += moves
        page.keyboard.type(typed)
        page.keyboard.press("Shift+Enter" if other_team else "Enter")
        assert_shows(page, advisor, GAME[:step])
    expect(page.locator("#picks")).to_contain_text("Your team is full")
    page.keyboard.type("axe\n")
    expect(page.locator("#message")).to_contain_text("already five heroes")
    page.keyboard.press("Control+z")
    page.keyboard.type("cm\n")
    expect(page.locator("#message")).to_have_text("Crystal Maiden is already on your team.")
    assert_shows(page, advisor, GAME[:-1])
    second = page.locator(".take b").nth(1).text_content()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#ally .filled").last).to_have_text(second)
    page.keyboard.press("Alt+n")
    assert_shows(page, advisor, [])


def test_a_whole_game_by_mouse(page, advisor):
    settle(page, "/")
    page.select_option("#side", "dire")
    page.select_option("#rank", "legend")
    options = {"side": "dire", "rank": "legend"}
    for step, (group, _, hero) in enumerate(GAME, 1):
        if step < 3:
            page.click(f"#targets [value={group}]")
        page.locator("#grid").get_by_text(hero_name(hero), exact=True).click(
            button="right" if group == "enemy" else "left"
        )
        assert_shows(page, advisor, GAME[:step], **options)
    page.click("#enemy .filled")
    assert_shows(page, advisor, GAME[:3] + GAME[4:], **options)
    page.click("#undo")
    page.click("#undo")
    page.reload()
    assert_shows(page, advisor, GAME[:-1], **options)
    expect(page.locator(".pick .label").first).to_be_hidden()  # at this width the columns have titles
    best = page.locator(".take b").first.text_content()
    page.click(".star")
    expect(page.locator(".starred")).to_have_text(best)
    assert [hero_name(hero) for hero in saved_pool()] == [best]
    page.check("#only_pool")
    expect(page.locator(".take b")).to_have_text([best])
    page.click(".take")
    expect(page.locator("#ally .filled").last).to_have_text(best)


def test_a_bad_address_is_reported_as_text_and_a_phone_needs_no_sideways_scrolling(page, advisor):
    page.set_viewport_size({"width": 360, "height": 740})
    settle(page, "/?ally=cm,8,42,1,cm&enemy=<b>x</b>,necro,qop,od,74,aa&ban=pudge&rank=wood")
    for text in ("Crystal Maiden is already on your team", "“<b>x</b>” does not name one hero", "Unknown rank “wood”"):
        expect(page.locator("#message")).to_contain_text(text)
    assert_shows(page, advisor, GAME[:-1])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
