"""The two ways to page through OpenDota's matches."""

import math

import numpy as np

from dota_draft.collect.database import FIELDS, mode_condition
from dota_draft.collect.opendota import Match, OpenDota, QueryTimeout, Unavailable, changed
from dota_draft.ingest.cohort import Cohort
from dota_draft.terminal import note

MAX_WINDOW, MIN_WINDOW = 64_000, 250  # ids in one query; the widest holds about 20,000 ranked matches
WIDEN_AFTER = 4  # queries without a timeout
# About one row in a thousand has a blank field, so this many with the same blank mean that the reply has changed.
BLANK_ROWS = 5

Page = tuple[int, list[Match]]  # the lowest id covered, and the wanted matches from there up, newest first


class ExplorerDown(Exception):
    """/explorer has had all its tries."""


class SpellOver(Exception):
    """/publicMatches has served all the pages allowed before /explorer is tried again."""


def _check_filled(route: str, matches: list[Match]) -> None:
    if len(matches) < BLANK_ROWS:
        return
    for column, name in enumerate(FIELDS):
        if name != "avg_rank_tier" and all(match[column] in (None, "") for match in matches):
            raise changed(route, f"'{name}' is empty in all {len(matches):,} rows from match {matches[0][0]} down")


class Explorer:
    """SQL over windows of ids, as wide as the service answers in time."""

    rankless = True

    def __init__(self, api: OpenDota, cohort: Cohort) -> None:
        self.api, self.condition = api, mode_condition(cohort.modes)
        self.width, self.streak = MAX_WINDOW, 0

    def below(self, floor: int, high: int) -> Page | None:
        """A page that goes no lower than `floor`. None if nothing is older than `high`."""
        while True:
            try:
                return self._window(floor, high)
            except Unavailable:
                raise ExplorerDown("/explorer keeps failing") from None
            except QueryTimeout:
                if self.width == MIN_WINDOW:
                    raise ExplorerDown("/explorer keeps timing out") from None
                self.width, self.streak = max(MIN_WINDOW, self.width // 2), 0
                note(f"/explorer timed out; halving the window to {self.width:,} ids.")

    def _window(self, floor: int, high: int) -> Page | None:
        low = max(floor, high - self.width)
        matches = self.api.window(low, high, self.condition)
        _check_filled("/explorer", matches)
        if not matches and low > floor:  # leap over a hole, or find that the history ends
            older = self.api.id_below(low)
            if older is None:
                return None
            low = max(floor, older + 1)
        self.streak += 1
        if self.streak % WIDEN_AFTER == 0:
            self.width = min(MAX_WINDOW, 2 * self.width)
        return low, matches


class Listing:
    """/publicMatches: 100 matches of any mode a call, without those that have no rank."""

    rankless = False

    def __init__(self, api: OpenDota, cohort: Cohort, pages: float = math.inf) -> None:
        self.api, self.cohort, self.pages_left = api, cohort, pages

    def below(self, floor: int, high: int) -> Page | None:
        """As `Explorer.below`."""
        if not self.pages_left:
            raise SpellOver
        self.pages_left -= 1
        if not (matches := self.api.listing(high)):
            return None
        _check_filled("/publicMatches", matches)
        # A blank becomes NaN, which passes no test.
        ids, modes, lobbies = np.array([(match[0], match[3], match[4]) for match in matches], float).T
        wanted = ids >= floor
        for _, _, passes in self.cohort.mode_tests(modes, lobbies):
            wanted &= passes
        return max(floor, matches[-1][0]), [matches[row] for row in np.flatnonzero(wanted)]


Route = Explorer | Listing
