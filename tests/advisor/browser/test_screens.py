"""What can be seen and reached at each size of screen."""

import pytest
from selenium.webdriver import Keys

from dota_draft.advisor import Advisor
from dota_draft.advisor.preferences import save_pool

pytestmark = pytest.mark.browser

LATE = "/?ally=8,11,2,5&enemy=36,44,26,7"
LONG_NAMES = "/?ally=Broodmother,Dawnbreaker,Earthshaker,Enchantress&enemy=Beastmaster,Venomancer,kotl,cent,aa"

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
# Whether an element is on the screen with nothing over it.
UNCOVERED = """(node) => {
  const { left, top, width, height } = node.getBoundingClientRect();
  return [top + 2, top + height - 2].every((y) => node.contains(document.elementFromPoint(left + width / 2, y)));
}"""
CUT_OFF = """(node) =>
  (node.scrollWidth > node.clientWidth || node.scrollHeight > node.clientHeight + 1) && node.textContent"""


@pytest.mark.parametrize(
    ("width", "height", "picks"),
    [(375, 553, 5), (390, 664, 7), (700, 900, 8), (1120, 720, 6), (1280, 720, 10), (1400, 800, 10)],
)
def test_names_are_whole_and_enough_picks_show(page, width, height, picks):
    page.resize(width, height)
    page.open(LONG_NAMES)
    assert not any(page.each(".slot .filled, .slot select, .take b", CUT_OFF))
    assert all(page.each(".slot, #search, #show-about, #chance", UNCOVERED))
    assert sum(page.each(".pick", UNCOVERED)) >= picks
    assert page.each("html", "(node) => [node.scrollWidth, node.scrollHeight]") == [[width, height]]
    assert not page.run(HARD_TO_READ)


def test_every_filter_can_be_reached_on_a_small_phone(page):
    save_pool({25})
    page.resize(375, 553)
    page.open(LATE)
    page.tap("#views [value=filters]")
    assert all(page.each("#filters > *", UNCOVERED))
    page.tap("#only_pool")
    page.expect(".take b", "Lina")


def test_ten_picks_show_late_in_a_draft_whatever_the_filters_say(page):
    page.open(f"{LATE}&min_games=-3&only_pool=1")
    page.expect_part("#ignored", "Min. games is not a whole number")
    page.expect_part("#ignored", "Your pool is empty")
    assert page.each(".pick", UNCOVERED) == [True] * 10


def test_the_chosen_pick_scrolls_into_view_and_a_review_is_legible(page):
    page.resize(1280, 540)
    page.open(LATE)
    for key in (Keys.DOWN, Keys.UP):
        page.type(key * 9, Keys.DOWN)
        assert page.each(".chosen", UNCOVERED) == [True]
    page.type("\n")
    assert page.texts(".review") and not page.run(HARD_TO_READ)


def test_two_lines_are_on_the_page_and_the_credits_under_about(page, serving):
    starter = Advisor.load()
    with serving(starter) as site:
        page.open(site.urls[0])
        advice = starter.advise()
        assert page.texts("#basis, #warnings li, #caveat") == [advice.basis, advice.caveat]
        assert "CC BY" not in page.run("() => document.body.innerText")
        page.click("#show-about")
        shown = page.run("() => document.body.innerText")
        assert "CC BY 4.0" in shown and advice.evidence in shown
        page.type(Keys.ESCAPE, "cm\n")
        assert page.fields() == {"ally": "5"}
