from collections import defaultdict

import pytest

from dota_draft.advisor.entries import find_heroes, find_placed_heroes
from dota_draft.draft.heroes import hero_name, roster
from dota_draft.draft.nicknames import Fits, find_hero, nicknames
from dota_draft.errors import UserError

ON_A_RUSSIAN_LAYOUT = str.maketrans("qwertyuiopasdfghjkl'zxcvbnm", "йцукенгшщзфывапролдэячсмить")


def test_names_nicknames_prefixes_and_ids():
    typed = ["AA", "qop", "wk", "Necro", "od", "anti mage", "natures", "JUGG", "maiden", " 36 ", "pa", "Hero 180"]
    assert [find_hero(name) for name in typed] == [68, 39, 42, 36, 76, 1, 53, 8, 5, 36, 44, 180]
    for hero in roster().values():
        assert find_heroes([hero.name, hero.name.lower().translate(ON_A_RUSSIAN_LAYOUT)]) == [hero.id] * 2


def test_heroes_are_printed_as_in_the_game_and_their_former_names_are_read():
    heroes = find_heroes("Outworld Devourer, devourer, Ring Master")
    assert list(map(hero_name, heroes)) == ["Outworld Destroyer", "Outworld Destroyer", "Ringmaster"]


def test_each_russian_and_chinese_name_means_one_hero_with_or_without_a_position():
    heroes, refused = defaultdict(set), set()
    for language, name, hero in nicknames():
        heroes[language].add(hero)
        if language != "english" and len(Fits.of(name).best) > 1:
            refused.add(name)
            assert Fits.of(name).best[0] == hero
        elif language != "english":
            assert find_placed_heroes([name, f"{name.upper()} 3"]) == [(hero, ()), (hero, (3,))], name
    assert heroes["russian"] == set(roster()) and set(roster()) - heroes["chinese"] == {155}
    assert refused == {"ам", "дс", "цк"}  # on the same keys as fv, lc and wr


@pytest.mark.parametrize(
    ("typed", "name", "positions"),
    [
        ("axe mid", "Axe", (2,)),
        ("axe:offlane", "Axe", (3,)),
        ("axe off", "Axe", (3,)),
        ("axe pos 3", "Axe", (3,)),
        ("mid sf", "Shadow Fiend", (2,)),
        ("sf mid", "Shadow Fiend", (2,)),
        ("pa1", "Phantom Assassin", (1,)),
        ("pa pos1", "Phantom Assassin", (1,)),
        ("pa hard carry", "Phantom Assassin", (1,)),
        ("cm5", "Crystal Maiden", (5,)),
        ("cm sup", "Crystal Maiden", (4, 5)),
        ("cm hard support", "Crystal Maiden", (5,)),
        ("shadow shaman soft support", "Shadow Shaman", (4,)),
        ("shadow s", "Shadow Shaman", ()),
        ("21", "Windranger", ()),
        ("2 1", "Axe", (1,)),
        ("пудж", "Pudge", ()),
        ("Пудж четвёрка", "Pudge", (4,)),
        ("котел", "Keeper of the Light", ()),
        ("МИНЁР", "Techies", ()),
        ("кристал мэйден", "Crystal Maiden", ()),
        ("инво мид", "Invoker", (2,)),
        ("згвпу", "Pudge", ()),
        ("сь5", "Crystal Maiden", (5,)),
        ("фчу ьшв", "Axe", (2,)),
        ("фчуЖ3", "Axe", (3,)),
        ("黑鸟", "Outworld Destroyer", ()),
        ("斧王：３", "Axe", (3,)),
        ("斧王三号位", "Axe", (3,)),
        ("中单影魔", "Shadow Fiend", (2,)),
        ("ａｘｅ　ｍｉｄ", "Axe", (2,)),
    ],
)
def test_a_hero_and_its_position(typed, name, positions):
    ((hero, read),) = find_placed_heroes(typed)
    assert (hero_name(hero), read) == (name, positions)


def test_any_comma_separates_heroes():
    assert find_heroes("斧王，冰女、pa1, sf mid,") == [2, 5, 44, 11]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("es mid", "several heroes"),
        ("войд", "several heroes: Faceless Void, Void Spirit"),
        ("幻影", "several heroes: Phantom Assassin, Phantom Lancer"),
        ("пудшж", "Did you mean Pudge"),
        ("invokr mid", "Unknown hero 'invokr'. Did you mean Invoker"),
        ("axe jungle", "Unknown hero 'axe jungle'"),
        ("axe:hard", "Unknown position 'hard'"),  # the carry, the lane or the support
        ("pa6", "Unknown hero 'pa6'"),
        ("axe:6", "Unknown position '6'"),
        ("axe 12", "Unknown hero"),
    ],
)
def test_anything_doubtful_is_refused(typed, message):
    with pytest.raises(UserError, match=message):
        find_heroes(typed)
