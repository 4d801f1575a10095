"""`by=`: cutting held-out matches into parts. The cuts follow the whole split, so that all of its folds share them."""

import re
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from dota_draft.data.columns import Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.ranks import MEDALS
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.jackknife import MIN_MATCHES
from dota_draft.evaluation.picks.decisions import BY_PICK

BREAKDOWNS = ("rank", "date", "length", BY_PICK)  # any other names a column
_MOST_PARTS = 8
_QUANTILES = 5
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_PERIODS = (
    *(minutes * _MINUTE for minutes in (2, 5, 15, 30)),
    *(hours * _HOUR for hours in (1, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14, 30, 90, 365, 3650)),
)
_LENGTHS = {0: "under 30 min", 30: "30 to 35 min", 35: "35 to 40 min", 40: "40 to 50 min", 50: "50 min or more"}

Cut = tuple[np.ndarray, dict[int, str]]  # each match's place in the order of parts, or -1; and each place's label


def checked_breakdown(by: str) -> str:
    """Check `by` as far as is possible without the matches."""
    if not re.fullmatch(r"\w{1,80}", by):
        raise UserError(f"by={by} must be one of {', '.join(BREAKDOWNS)}, or the name of a column.")
    return by


def breakdown_column(matches: Matches, by: str) -> Column:
    """The column that `by` names, if it is none of `BREAKDOWNS`.

    Raises unless that column can cut matches into parts.
    """
    if by not in matches.column_names:
        raise unknown("breakdown", by, {*BREAKDOWNS, *matches.column_names})
    column = matches.column(by)
    if column.identifies_player:
        raise UserError(f"by={by} identifies players, which a report must never do. Try by=rating or by=games.")
    if column.kind == Kind.BANS or (column.per_hero and column.kind == Kind.CATEGORY):
        raise UserError(f"by={by} has several labels in each match, so no match belongs to one part. Choose another.")
    return column


def parts(matches: HeldOut, by: str) -> list[tuple[int, str, np.ndarray]]:
    """Each part's place in their order, its label and its rows. A match that lacks the value is in none."""
    whole = matches.snapshot.split(matches.split)
    if by not in BREAKDOWNS:
        column = breakdown_column(matches, by)
        places, labels = (_by_label if column.kind == Kind.CATEGORY else _by_number)(column, whole.column(by))
    elif by == "rank":
        places = np.where(matches.bracket > 0, matches.bracket.astype(int), -1)
        labels = {place: medal.title() for place, medal in enumerate(MEDALS)}
    elif by == "length":
        places = np.searchsorted(np.array(list(_LENGTHS)) * _MINUTE, matches.duration, "right") - 1
        places[matches.duration == 0] = -1
        labels = dict(enumerate(_LENGTHS.values()))
    else:
        places, labels = _by_date(matches.start_time, whole.start_time)
    found = [(int(place), np.flatnonzero(places == place)) for place in np.unique(places[places >= 0])]
    return [(place, labels[place], rows) for place, rows in found if len(rows) >= MIN_MATCHES]


def _by_date(times: np.ndarray, whole: np.ndarray) -> Cut:
    span = np.ptp(whole[whole > 0]) if whole.any() else 0
    period = next((period for period in _PERIODS if span < period * (_MOST_PARTS - 1)), _PERIODS[-1])
    places = np.where(times > 0, times // period * period, -1)
    pattern = "%Y-%m-%d" if period >= _DAY else "%Y-%m-%d %H:%M"
    return places, {int(start): f"from {datetime.fromtimestamp(max(start, 0), UTC):{pattern}}" for start in set(places)}


def _by_label(column: Column, whole: Column) -> Cut:
    """The commonest labels, commonest first, and then the rest together."""
    common = whole.commonest_codes(_MOST_PARTS, MIN_MATCHES)
    place_of_code = np.full(len(whole.labels) + 1, len(common))
    place_of_code[0], place_of_code[common] = -1, range(len(common))
    labels = [*(whole.labels[code - 1] for code in common), "all others"]
    return place_of_code[column.values], dict(enumerate(labels))


def _by_number(column: Column, whole: Column) -> Cut:
    """Each value if there are few, and otherwise fifths."""
    values, known = _of_each_match(column), _of_each_match(whole)
    known = known[~np.isnan(known)]
    if len(distinct := np.unique(known)) <= _MOST_PARTS:
        edges, labels = distinct[1:], _spelt(distinct)
    else:
        edges = np.unique(np.quantile(known, np.arange(1, _QUANTILES) / _QUANTILES, method="higher"))
        # Where a fifth or more share the lowest value, they are a part of their own.
        edges = np.unique(edges.clip(min=distinct[1]))
        ends = _spelt(edges)
        labels = [f"under {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"{ends[-1]} or more"]
    places = np.where(np.isnan(values), -1, np.searchsorted(edges, values, "right"))
    return places, {place: f"mean {label}" if column.per_hero else label for place, label in enumerate(labels)}


def _of_each_match(column: Column) -> np.ndarray:
    """A number for each hero becomes the mean of those that are known."""
    return np.ma.masked_invalid(column.values).mean(1).filled(np.nan) if column.per_hero else column.values


def _spelt(numbers: np.ndarray) -> list[str]:
    """The numbers as text, with as few digits as tell them apart, but at least four."""
    for digits in range(4, 18):
        texts = [np.format_float_positional(number, digits, fractional=False, trim="-") for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts
