"""Fills the match database from OpenDota, newest first, skipping the id ranges that it has covered."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import numpy as np
from filelock import FileLock, Timeout

from dota_draft.collect.database import NO_LIMIT, MatchDatabase, database_path, mode_condition, open_database
from dota_draft.collect.opendota import Match, OpenDota, QueryTimeout, Unavailable, changed, price
from dota_draft.errors import UserError
from dota_draft.ingest.cohort import Cohort
from dota_draft.terminal import note, progress_bar

IDS_A_SECOND = 17  # 1.5 million a day; only a first guess
NEAR = 600  # seconds: how closely a time is turned into an id
MAX_WINDOW, MIN_WINDOW = 64_000, 250  # ids in one query; the widest holds about 20,000 ranked matches
WIDEN_AFTER = 4  # queries without a timeout
TRIES_A_STRETCH = 3  # matches asked for their picks before a stretch is left without
FAILED_MATCHES = 3  # in a row, before the service counts as down


@dataclass(frozen=True)
class Request:
    matches: int  # the newest this many
    traces: int = 0
    cohort: Cohort = field(default_factory=Cohort)  # its modes and dates
    lag_hours: int = 4  # a match is listed when it ends, so newer ids lack their long games


@contextmanager
def _progress(what: str, total: int) -> Iterator[Callable[[int, bool], None]]:
    """Yields `advance(count, fetched)`. A log file gets a line every half minute in place of the bar."""
    began = noted = time.monotonic()
    done = new = 0

    def advance(count: int, fetched: bool) -> None:
        nonlocal done, new, noted
        done, new, now = done + count, new + count * fetched, time.monotonic()
        move = bar.update if new else bar.reset  # what was already stored must not count as speed
        move(task, completed=done)
        if bar.disable and new and now - noted >= 30:
            note(f"{what}: {done:,} of {total:,}, about {(total - done) * (now - began) / new / 60:.0f} min left")
            noted = now

    with progress_bar() as bar:
        task = bar.add_task(what, total=total)
        yield advance


def _started(page: list[Match]) -> float:
    """When a page's newest matches began: a median, since single times stray."""
    times = [match[1] for match in page if match[1]][:9]
    if not times:
        raise changed("/publicMatches", "no row has a 'start_time'")
    return statistics.median(times)


def _id_at(api: OpenDota, moment: float, newest: list[Match]) -> int:
    """An id whose matches began at `moment` or up to NEAR before it: step back past it, then interpolate."""
    high, high_time = newest[0][0] + 1, _started(newest)
    if high_time <= moment:
        return high
    low, low_time, stride = None, None, 1
    while low is None or (high - low > 100 and (low_time is None or high_time - low_time > NEAR)):
        if low is None:
            probe, stride = max(1, high - int((high_time - moment + NEAR / 2) * IDS_A_SECOND * stride)), 2 * stride
        else:
            share = 0.5 if low_time is None else (moment - low_time) / (high_time - low_time)
            probe = low + int((high - low) * min(max(share, 0.1), 0.9))
        started = _started(page) if (page := api.listing(probe)) else None
        if started is None or started <= moment:
            low, low_time = probe, started
        else:
            high, high_time = probe, started
    return low


def _plan(api: OpenDota, request: Request) -> tuple[int, int]:
    """The id range that the request may draw on."""
    if not (newest := api.listing(None)):
        raise UserError("OpenDota lists no matches at all. Try again later, or check --base-url.")
    start, end, settled = request.cohort.start, request.cohort.end, _started(newest) - 3600 * request.lag_hours
    if start is not None and start >= settled:
        raise UserError(f"Those dates begin within {request.lag_hours} hours of the newest match. Collect them later.")
    # Dates get a margin, as ids follow start times only roughly; `snapshot` cuts exactly.
    high = _id_at(api, settled if end is None else min(settled, end + 2 * NEAR), newest)
    return (1 if start is None else _id_at(api, start - NEAR, newest)), high


class _Pages:
    """Fetches the matches just under an id, by /explorer while that answers in time, else by /publicMatches."""

    def __init__(self, api: OpenDota, cohort: Cohort, explorer: bool) -> None:
        self.api, self.cohort, self.explorer = api, cohort, explorer
        self.width, self.streak = MAX_WINDOW, 0

    def below(self, floor: int, high: int) -> tuple[int, list[Match]] | None:
        """An id from `floor` up, and every wanted match from it to `high`, newest first. None if nothing is older."""
        while self.explorer:
            try:
                return self._window(floor, high)
            except QueryTimeout:
                self.explorer = self.width > MIN_WINDOW
                self.width, self.streak = max(MIN_WINDOW, self.width // 2), 0
                note(
                    f"/explorer timed out; halving the window to {self.width:,} ids."
                    if self.explorer
                    else "/explorer keeps timing out; using /publicMatches, which is slower and omits rankless games."
                )
        if not (page := self.api.listing(high)):
            return None
        modes, lobbies = (np.array([-1 if match[at] is None else match[at] for match in page]) for at in (3, 4))
        wanted = np.all(
            [np.ones(len(page), bool), *(ok for _, _, ok in self.cohort.mode_tests(modes, lobbies))], axis=0
        )
        return max(floor, page[-1][0]), [
            match for match, ok in zip(page, wanted, strict=True) if ok and match[0] >= floor
        ]

    def _window(self, floor: int, high: int) -> tuple[int, list[Match]] | None:
        low = max(floor, high - self.width)
        matches = self.api.window(low, high, mode_condition(self.cohort.modes))
        if not matches and low > floor:  # leap over a hole, or find that the history ends
            older = self.api.id_below(low)
            if older is None:
                return None
            low = max(floor, older + 1)
        self.streak += 1
        if self.streak % WIDEN_AFTER == 0:
            self.width = min(MAX_WINDOW, 2 * self.width)
        return low, matches


def _collect_matches(pages: _Pages, database: MatchDatabase, request: Request, floor: int, high: int) -> int:
    """Walk down from `high` until enough matches are stored. Returns the id reached."""
    modes, needed = request.cohort.modes, request.matches
    with _progress("Matches", needed) as advance:
        while needed and high > floor:
            covered_low, covered_high = database.covered_below(modes, high)
            if covered_high >= high:
                low = max(floor, covered_low)
                count, oldest = database.newest(modes, low, high, needed)
                low = oldest if oldest and count == needed else low
            elif page := pages.below(max(floor, covered_high), high):
                low, matches = page[0], page[1][:needed]
                count = len(matches)
                low = matches[-1][0] if count == needed else low
                database.store_page(modes, low, high, matches)
            else:
                break
            advance(count, covered_high < high)
            needed, high = needed - count, low
    if needed:
        note(f"OpenDota has only {request.matches - needed:,} such matches, of the {request.matches:,} asked for.")
    return high


def _collect_traces(api: OpenDota, database: MatchDatabase, request: Request, low: int, high: int) -> None:
    """Cut the matches into equal stretches, and get one pick list in each."""
    ids = database.finished_games(request.cohort.modes, low, high)
    count, failures = min(request.traces, len(ids)), 0
    with _progress("Pick orders", count) as advance:
        # Golden-ratio order: wherever the run stops, what it has is spread over all splits.
        for index in np.argsort(np.arange(count) * 0.6180339887498949 % 1).tolist():
            stretch = ids[index * len(ids) // count : (index + 1) * len(ids) // count]
            asked = database.asked_picks(int(stretch[0]), int(stretch[-1]) + 1)
            untried = [] if any(asked.values()) else [i for i in stretch[:TRIES_A_STRETCH].tolist() if i not in asked]
            for match_id in untried:
                try:
                    picks, failures = api.picks(match_id), 0
                except Unavailable:
                    if (failures := failures + 1) >= FAILED_MATCHES:
                        raise
                    continue
                database.store_picks(match_id, picks)
                if picks:
                    break
            advance(1, bool(untried))


def collect(api: OpenDota, request: Request, explorer: bool = True) -> None:
    """A repeat of an interrupted request keeps its id range; once finished, a repeat moves up to the newest matches."""
    path = database_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(".collect.lock")).acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another collector is writing to {path}. Wait for it, or stop it.") from None
    with lock, open_database(create=True) as database:
        key, before = json.dumps(asdict(request)), database.totals()
        try:
            low, high = 0, NO_LIMIT
            if request.matches:
                if resumed := database.unfinished(key):
                    note("Resuming the interrupted collection.")
                floor, high = resumed or _plan(api, request)
                database.set_unfinished(key, (floor, high))
                low = _collect_matches(_Pages(api, request.cohort, explorer), database, request, floor, high)
            if request.traces:
                _collect_traces(api, database, request, low, high)
            if request.matches:
                database.set_unfinished(key, None)
        finally:
            matches, picks = database.totals()
            print(
                f"Added {matches - before[0]:,} matches and {picks - before[1]:,} pick lists in {api.calls:,} calls"
                f"{f' (at most {price(api.calls)})' if api.keyed else ''}. {path} holds {matches:,} and {picks:,}."
            )
