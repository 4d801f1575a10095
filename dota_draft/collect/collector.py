"""Fills the match database from OpenDota, newest first, skipping the id ranges that it has covered."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from dota_draft.collect.database import NO_LIMIT, MatchDatabase, database_path, open_database
from dota_draft.collect.opendota import Match, OpenDota, Unavailable, changed, price
from dota_draft.collect.routes import Explorer, ExplorerDown, Listing, Route, SpellOver
from dota_draft.errors import UserError, require, unknown
from dota_draft.ingest.cohort import Cohort
from dota_draft.terminal import note, progress_bar

ROUTES = ("explorer", "listing")
IDS_A_SECOND = 17  # 1.5 million a day; only a first guess
NEAR = 600  # seconds: how closely a time is turned into an id
LISTING_SPELL = 100  # pages taken from /publicMatches before /explorer is tried again
TRIES_A_STRETCH = 3  # matches asked for their picks before a stretch is left without
FAILED_MATCHES = 3  # in a row, before the service counts as down


@dataclass(frozen=True)
class Request:
    matches: int  # the newest this many
    traces: int = 0
    cohort: Cohort = field(default_factory=Cohort)  # its modes and dates
    lag_hours: int = 4  # a match is listed only when it ends, so the newest ids still lack their long games
    after_id: int = 0  # go no further back than this match

    def __post_init__(self) -> None:
        require("matches", self.matches, whole=True, at_least=0, at_most=10**9)
        require("traces", self.traces, whole=True, at_least=0)
        require("lag_hours", self.lag_hours, at_least=3, at_most=8760)

    @property
    def key(self) -> str:
        """What an interrupted collection is stored under."""
        return json.dumps({name: value for name, value in asdict(self).items() if name != "after_id"})


@dataclass(frozen=True)
class Collected:
    """What `collect` added, and what the database now holds."""

    added_matches: int
    added_pick_lists: int
    calls: int
    cost_at_most: str | None  # in dollars. None without a key
    database: str  # its path
    matches: int  # in the database
    pick_lists: int  # in the database
    ids: tuple[int, int]  # the range that holds the request's matches: low <= id < high

    @property
    def summary(self) -> str:
        cost = f" (at most {self.cost_at_most})" if self.cost_at_most else ""
        return (
            f"Added {self.added_matches:,} matches and {self.added_pick_lists:,} pick lists in {self.calls:,} "
            f"calls{cost}. {self.database} holds {self.matches:,} matches and {self.pick_lists:,} pick lists."
        )


@contextmanager
def _progress(what: str, total: int) -> Iterator[Callable[[int, bool], None]]:
    """Yields `advance(count, fetched)`. A log file gets a line every half minute in place of the bar."""
    began = noted = time.monotonic()
    done = new = 0

    def advance(count: int, fetched: bool) -> None:
        nonlocal done, new, noted
        done, now = done + count, time.monotonic()
        if fetched:
            new += count
        move = bar.update if new else bar.reset  # what was already stored must not count as speed
        move(task, completed=done)
        if bar.disable and new and now - noted >= 30:
            note(f"{what}: {done:,} of {total:,}, about {(total - done) * (now - began) / new / 60:.0f} min left")
            noted = now

    with progress_bar() as bar:
        task = bar.add_task(what, total=total)
        yield advance


def _started(page: list[Match]) -> float:
    """When a page's newest matches began. It is a median, since single times can be wrong."""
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


def _collect_matches(route: Route, database: MatchDatabase, request: Request, floor: int, high: int) -> int:
    """Walk down from `high` until enough matches are stored. Returns the id reached."""
    modes, needed = request.cohort.modes, request.matches
    with _progress("Matches", needed) as advance:
        while needed and high > floor:
            covered_low, covered_high = database.covered_below(modes, route.rankless, high)
            if covered_high >= high:
                low = max(floor, covered_low)
                count, oldest = database.newest(modes, low, high, needed)
                low = oldest if oldest and count == needed else low
            elif page := route.below(max(floor, covered_high), high):
                low, matches = page[0], page[1][:needed]
                count = len(matches)
                low = matches[-1][0] if count == needed else low
                database.store_page(modes, route.rankless, low, high, matches)
            else:
                break
            advance(count, covered_high < high)
            needed, high = needed - count, low
    if needed and not request.after_id:
        note(f"OpenDota has only {request.matches - needed:,} such matches, of the {request.matches:,} asked for.")
    return high


def _collect_by_either(api: OpenDota, database: MatchDatabase, request: Request, floor: int, high: int) -> int:
    """Collect through /explorer, or through /publicMatches while it is down. /explorer later fills in what that
    omitted.
    """
    explorer = Explorer(api, request.cohort)
    while True:
        try:
            return _collect_matches(explorer, database, request, floor, high)
        except ExplorerDown as reason:
            note(
                f"{reason}; using /publicMatches for a while. It is slower and omits rankless games, which "
                "/explorer fills in when it answers again, in this run or the next."
            )
        with suppress(SpellOver):
            return _collect_matches(Listing(api, request.cohort, LISTING_SPELL), database, request, floor, high)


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


def one_at_a_time(lock: Path, busy: str) -> AbstractContextManager[object]:
    """Holds the lock, or raises `busy` if another process does."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise UserError(busy) from None


def collect(api: OpenDota, request: Request, route: str = "explorer") -> Collected:
    """Collect a request.

    Repeating an interrupted one keeps its id range, and repeating a finished one takes newer matches.
    """
    if route not in ROUTES:
        raise unknown("route", route, ROUTES)
    path = database_path()
    busy = f"Another collector is writing to {path}. Wait for it, or stop it."
    with one_at_a_time(path.with_name(".collect.lock"), busy), open_database(create=True) as database:
        matches_before, picks_before = database.totals()
        low, high = 0, NO_LIMIT

        def result() -> Collected:
            matches, picks = database.totals()
            added = matches - matches_before, picks - picks_before
            cost = price(api.calls) if api.billed else None
            return Collected(*added, api.calls, cost, str(path), matches, picks, ids=(low, high))

        try:
            if request.matches:
                if resumed := database.unfinished(request.key):
                    note("Resuming the interrupted collection.")
                floor, high = resumed or _plan(api, request)
                database.set_unfinished(request.key, (floor, high))
                floor = max(floor, request.after_id + 1)
                if route == "explorer":
                    low = _collect_by_either(api, database, request, floor, high)
                else:
                    low = _collect_matches(Listing(api, request.cohort), database, request, floor, high)
            if request.traces:
                _collect_traces(api, database, request, low, high)
            if request.matches:
                database.set_unfinished(request.key, None)
        except BaseException:
            note(result().summary)
            raise
        return result()
