"""Start times and durations, as programs and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import IntEnum

import dateutil.parser
import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.headers import words
from dota_draft.ingest.tables import ROW_BITS, series_of
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text, check_not_rounded, integers, whole_number

DAY = 86_400  # seconds
DATE_ORDERS = ("day-first", "month-first")
_FIRST_MATCH, _FAR_FUTURE = 1_262_304_000, 4_102_444_800  # 2010 and 2100
_SERIAL_OF_1970 = 25_569  # a spreadsheet counts days from 1899-12-30
_LONGEST_GAME = 4 * 3600  # a longer time in whole minutes is 'minutes:seconds' that a spreadsheet took for hours
_DATE_IN_TEXT = r"(?i)\d[-/年T]\d|\d:\d|\d\. ?\d\d?\.|[a-z]{3}\W.*\d\d$|\d\W?[a-z]{3}"
_CLOCK = (
    r"(?i)(?:^|[T\s,_]|\bat\s)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,]\d+)?)?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)?(?:\s*(?:utc|\(.*\))$)?"
)


class DateOrder(IntEnum):
    """What a date says of the order of day and month in its column."""

    NOTHING = 0  # 2026-07-29, 29 Jul 2026, 05/05/2026
    DAY_FIRST = 1  # 29/07/2026
    MONTH_FIRST = 2  # 07/29/2026
    EITHER = 3  # 01/02/2026, which is read day first until `settle_dates`


@dataclass(frozen=True)
class _Day:
    number: int  # since 1970
    order: DateOrder = DateOrder.NOTHING
    month_first_shift: int = 0  # days to add if the month comes first


def _day_number(year: int, month: int, day: int) -> int | None:
    with suppress(ValueError):
        return (date(year, month, day) - date(1970, 1, 1)).days
    return None


def _read_day(text: str) -> _Day | None:
    text = re.sub(r"[年月]", "-", text).strip(" ,.日")
    if numeric := re.fullmatch(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(?:20)?(\d\d)", text):
        first, second, year = map(int, numeric.groups())
        day_first, month_first = _day_number(2000 + year, second, first), _day_number(2000 + year, first, second)
        if day_first and month_first:
            return _Day(day_first, DateOrder.NOTHING if first == second else DateOrder.EITHER, month_first - day_first)
        if day_first:
            return _Day(day_first, DateOrder.DAY_FIRST)
        return _Day(month_first, DateOrder.MONTH_FIRST) if month_first else None
    if len(text) > 40 or ":" in text or not re.search(r"^20\d\d|[A-Za-z]{3}", text):
        return None
    with suppress(ValueError, ArithmeticError):
        # A whole date leaves nothing for the default to fill in.
        parsed = {dateutil.parser.parse(text, default=datetime(year, year, year), ignoretz=True) for year in (1, 3)}
        if len(parsed) == 1:
            return _Day((parsed.pop().date() - date(1970, 1, 1)).days)
    return None


def _written_times(text: pl.Series) -> pl.DataFrame:
    """`seconds`, `order` and `shift` of dates in words or figures. Few days are distinct, so each is read once."""
    text = text.str.replace(r"(\dT\d\d)(\d\d)(\d\d)", "$1:$2:$3")  # ISO 8601 without colons
    day_text = text.str.replace(_CLOCK, " ")
    days = {each: day for each in day_text.unique() if (day := _read_day(each))}

    def of_day(attribute: str) -> pl.Series:
        values = {each: int(getattr(day, attribute)) for each, day in days.items()}
        return day_text.replace_strict(values, default=None, return_dtype=pl.Int64)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    zone = (3600 * number("zone_hours") + 60 * number("zone_minutes")) * pl.when(sign="-").then(-1).otherwise(1)
    clock = pl.when(number("hour") < 24, number("minute") < 60).then(3600 * hour + 60 * number("minute"))
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(
        seconds=clock + number("second") - zone + pl.lit(of_day("number")) * DAY,
        order=of_day("order").fill_null(0),
        shift=of_day("month_first_shift").fill_null(0),
    )


def _counted_time(text: str) -> int:
    """Unix time with decimals, grouped digits or PowerShell's /Date(...)/, or a spreadsheet's serial number."""
    text = re.sub(r"^/date\((\d+).*\)/$", r"\1", text)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * DAY)
    return int(text.partition(".")[0]) if re.fullmatch(r"\d{10,}\.\d+", text) else whole_number(text)


def _counted_times(column: pl.Series) -> np.ndarray:
    """From numbers: Unix seconds or finer, serial numbers such as 46232, and dates such as 20260729."""
    times = integers(column, _counted_time, np.iinfo(np.int64).max)
    while (fine := times > _FAR_FUTURE).any():  # milliseconds and finer
        times[fine] //= 1000
    if len(short := np.flatnonzero((times > 0) & (times < _FIRST_MATCH))):
        compact = (
            pl.Series(times[short]).cast(pl.String).str.extract(r"^(20\d{6})$").str.to_date("%Y%m%d", strict=False)
        )
        serial = pl.Series((times[short] - _SERIAL_OF_1970) * DAY)
        times[short] = compact.dt.epoch("s").fill_null(serial).clip(1).to_numpy()
    return times


def read_times(column: pl.Series) -> dict[str, np.ndarray]:
    """`start_time` in Unix seconds; and `date_order` and `date_shift`, if any date has day and month in figures."""
    check_not_rounded(column, "start_time")
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        column = column.dt.epoch("s")
    numbers = (column if column.dtype.is_integer() else as_text(column)).cast(pl.Int64, strict=False)
    if numbers.null_count() == column.null_count():
        return {"start_time": _in_range(_counted_times(numbers))}
    text = as_text(column).str.strip_chars()
    written = text.str.contains(_DATE_IN_TEXT).fill_null(False)
    dates = _written_times(text.set(~written, ""))
    seconds = dates["seconds"].fill_null(UNREADABLE).to_numpy()
    read = {"start_time": _in_range(np.where(written, seconds, _counted_times(text.set(written, None))))}
    if dates["order"].max():
        read["date_order"] = dates["order"].to_numpy().astype(np.int8)
        read["date_shift"] = dates["shift"].to_numpy().astype(np.int16)
    return read


def _in_range(times: np.ndarray) -> np.ndarray:
    """A time of 0 is how databases write none."""
    sound = (times >= _FIRST_MATCH) & (times <= _FAR_FUTURE)
    return np.select([sound, (times == 0) | (times == EMPTY)], [times, EMPTY], UNREADABLE)


def settle_dates(parsed: dict[str, np.ndarray], sources: Sequence[str], chosen: str | None) -> None:
    """Read dates such as 01/02/2026 as the rest of their column is written, else as the rest of their series of files.

    Where neither tells, `chosen` does.
    """
    if "date_order" not in parsed:
        return
    orders, shifts = parsed.pop("date_order"), parsed.pop("date_shift")
    source = parsed["position"] >> ROW_BITS
    series = np.unique([series_of(name) for name in sources], return_inverse=True)[1][source]
    unsure, month_first = orders == DateOrder.EITHER, np.zeros(len(orders), bool)
    for group in (source, series):
        shows_day = np.isin(group, np.unique(group[orders == DateOrder.DAY_FIRST]))
        shows_month = np.isin(group, np.unique(group[orders == DateOrder.MONTH_FIRST]))
        month_first |= unsure & shows_month & ~shows_day
        unsure &= shows_day == shows_month
    if unsure.any() and chosen is None:
        row = int(unsure.argmax())
        day = datetime.fromtimestamp(parsed["start_time"][row], UTC)
        raise UserError(
            f"{sources[source[row]]}: its dates do not show whether the day or the month comes first, as in "
            f"{day:%d/%m/%Y} in row {parsed['position'][row] % 2**ROW_BITS}. "
            "Add --dates day-first or --dates month-first."
        )
    if chosen == "month-first":
        month_first |= unsure
    parsed["start_time"][month_first] += shifts[month_first].astype(np.int64) * DAY


def _seconds(text: str) -> int:
    """41:07, 1:01:07, 41m 7s, PT41M7S, or a spreadsheet's or pandas' days before a clock."""
    days = 0
    if before := re.match(r"1899-12-3[01] |1900-01-(\d\d) |(\d+) days?,? ", text):
        days, text = int(before[1] or before[2] or 0), text[before.end() :]
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):(\d\d)(?:\.\d+)?", text):
        hours, minutes, seconds = clock.groups(0)
    elif units := re.fullmatch(r"(?:pt)?(?=\d)(?:(\d+) ?h[a-z]* ?)?(?:(\d+) ?m[a-z]* ?)?(?:(\d+) ?s[a-z]*)?", text):
        hours, minutes, seconds = units.groups(0)
    else:
        return int(float(text)) if re.fullmatch(r"\d{4}\.\d+|\d{1,3}\.(\d{1,2}|\d{4,})", text) else whole_number(text)
    return days * DAY + 3600 * int(hours) + 60 * int(minutes) + int(seconds)


def durations(column: pl.Series) -> np.ndarray:
    """(n,) seconds, EMPTY or UNREADABLE."""
    if {"min", "mins", "minutes"}.intersection(words(column.name)):
        text = as_text(column).str.replace(",", ".", literal=True)
        column = (text.cast(pl.Float64, strict=False) * 60).round().cast(pl.String).fill_null(text)
    if isinstance(column.dtype, pl.Duration):
        column = column.dt.total_seconds()
    seconds = integers(column, _seconds, 60 * _LONGEST_GAME)
    if seconds.max(initial=0) >= _LONGEST_GAME and not column.dtype.is_numeric():
        clocks = as_text(column).str.contains(r"\d:\d+:\d").fill_null(False).to_numpy() & (seconds > 0)
        whole_minutes = clocks & (seconds % 60 == 0)
        mistaken = whole_minutes if (clocks == whole_minutes).all() else whole_minutes & (seconds >= _LONGEST_GAME)
        seconds[mistaken] //= 60
    seconds[seconds > DAY] = UNREADABLE
    return seconds
