"""The manual's code runs, and prints what the pages show. `scripts/refresh_pages.py` brings them up to date."""

import pytest
from pages import CHECKOUT, READINGS, followed, pictures, read, reading_in, wording


@pytest.mark.docs
@pytest.mark.parametrize("reading", READINGS, ids=lambda reading: reading[0].rpartition("/")[2])
def test_a_page_prints_what_it_shows(reading, home):
    with reading_in(home):
        for page in reading:
            assert wording(followed(page, home)) == wording(read(page)), page
            for shown, drawn in pictures(page, home).items():
                assert shown.exists() and drawn.exists()


def test_every_how_to_is_followed_but_the_one_that_needs_a_cluster():
    how_tos = {f"docs/how-to/{page.name}" for page in (CHECKOUT / "docs" / "how-to").iterdir()}
    assert how_tos - {page for reading in READINGS for page in reading} <= {"docs/how-to/use-a-cluster.md"}


def test_another_verdict_is_noticed_and_other_digits_are_not():
    shown = "mine  0.6790  │ ──●── 0.0021 ± 0.0009  behind, as run 99c8cd35"
    assert wording(shown) == wording("mine  0.6788  │───●─ 0.0023 ± 0.0010  behind,\nas run 030cc540")
    assert wording(shown) != wording(shown.replace("behind", "equivalent"))
