import numpy as np
import pytest

from dota_draft.draft import masks
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat, format_of

OLD, NEW = "FSSFSFSFSF", "FSSFFSSFFS"
NO_TRACES = np.empty((0, 10), np.int8)


def traces(*orders, each=100):
    return DraftFormat(orders).orders.repeat(each, 0)


@pytest.mark.parametrize(
    ("mode", "sides", "expected"),
    [
        ("Ranked All Pick", traces(OLD), RANKED_ROUNDS),
        ("Captains Mode", traces(OLD, each=1), DraftFormat((OLD,))),
        ("Captains Draft, Captains Mode", traces(OLD, NEW), DraftFormat((NEW, OLD))),
        ("Captains Mode", np.vstack([traces(OLD, each=200), traces(NEW, each=1)]), DraftFormat((OLD,))),
        ("Captains Mode", NO_TRACES, DraftFormat((NEW,))),
        ("not recorded", NO_TRACES, RANKED_ROUNDS),
        ("not recorded", RANKED_ROUNDS.orders.repeat(5, 0), RANKED_ROUNDS),
        ("not recorded", traces(OLD, NEW), DraftFormat((NEW, OLD))),
        ("not recorded", traces(OLD, each=5), RANKED_ROUNDS),
        ("not recorded", traces(OLD, each=300)[:300], RANKED_ROUNDS),
        ("Ranked All Pick, not recorded", traces(OLD), RANKED_ROUNDS),
        ("Ranked All Pick, Captains Mode", traces(OLD), DraftFormat(assumed=True)),
        ("Turbo", NO_TRACES, DraftFormat(assumed=True)),
    ],
)
def test_the_format_follows_the_mode_and_the_traces(mode, sides, expected):
    assert format_of(mode, sides) == expected


def test_captains_ask_and_score_on_the_boards_of_their_turns():
    captains = DraftFormat((NEW,))
    first = [(1, 0), (1, 1), (1, 2), (2, 2), (3, 2), (3, 3), (3, 4), (4, 4), (5, 4), (5, 5)]
    either = {*first, *(state[::-1] for state in first)}
    assert set(captains.scored) == either and set(captains.asked) == either - {(5, 5)} | {(0, 0)}
    weights = masks.scored(NO_TRACES, captains).probabilities
    assert (weights[5, 5], weights[1, 0], weights[2, 0]) == pytest.approx((0.1, 0.05, 0))
    assert masks.trace(NO_TRACES, captains).probabilities[2, 0] == 0
