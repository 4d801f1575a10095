"""Held-out matches in parts: by rank bracket, by date or by game length."""

from datetime import UTC, datetime

import numpy as np

from dota_draft.draft.ranks import MEDALS
from dota_draft.evaluation.held_out import HeldOut

BREAKDOWNS = ("rank", "date", "length")
MIN_MATCHES = 20  # a smaller part gives no honest interval
_MOST_PERIODS = 8
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_PERIODS = (
    *(minutes * _MINUTE for minutes in (2, 5, 15, 30)),
    *(hours * _HOUR for hours in (1, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14, 30, 90, 365, 3650)),
)
_LENGTHS = {0: "under 30 min", 30: "30 to 35 min", 35: "35 to 40 min", 40: "40 to 50 min", 50: "50 min or more"}


def parts(matches: HeldOut, by: str) -> list[tuple[int, str, np.ndarray]]:
    """Each part's place in their order, its label and its rows. A match that lacks the field is in none."""
    if by == "rank":
        places = np.where(matches.bracket > 0, matches.bracket.astype(int), -1)
        labels = {place: medal.title() for place, medal in enumerate(MEDALS)}
    elif by == "length":
        places = np.searchsorted(np.array(list(_LENGTHS)) * _MINUTE, matches.duration, "right") - 1
        places[matches.duration == 0] = -1
        labels = dict(enumerate(_LENGTHS.values()))
    else:
        period = _period(matches)
        places = np.where(matches.start_time > 0, matches.start_time // period * period, -1)
        pattern = "%Y-%m-%d" if period >= _DAY else "%Y-%m-%d %H:%M"
        labels = {int(start): f"from {datetime.fromtimestamp(max(start, 0), UTC):{pattern}}" for start in set(places)}
    found = [(int(place), np.flatnonzero(places == place)) for place in np.unique(places[places >= 0])]
    return [(place, labels[place], rows) for place, rows in found if len(rows) >= MIN_MATCHES]


def _period(matches: HeldOut) -> int:
    """Seconds. It follows the whole split, so that all of its folds share their periods."""
    times = matches.snapshot.split(matches.split).start_time
    span = np.ptp(times[times > 0]) if times.any() else 0
    return next((period for period in _PERIODS if span < period * (_MOST_PERIODS - 1)), _PERIODS[-1])
