"""Start times and durations, as programs and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

import dateutil.parser
import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.headers import words
from dota_draft.ingest.tables import ROW_BITS, naming, series_of
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text, integers, whole_number

DAY = 86_400  # seconds
DATE_ORDERS = ("day-first", "month-first", "year-first")
_FIRST_MATCH, _FAR_FUTURE = 1_262_304_000, 4_102_444_800  # 2010 and 2100
_SERIAL_OF_1970 = 25_569  # a spreadsheet counts days from 1899-12-30
# A duration above this, in whole minutes, is 'minutes:seconds' that a spreadsheet read as 'hours:minutes'.
_LONG_GAME = 2 * 3600
_DATE_IN_TEXT = r"(?i)\d[-/年T]\d|\d:\d|\d\. ?\d\d?\.|[a-z]{3}\W.*\d\d$|\d\W?[a-z]{3}"
_CLOCK = (
    r"(?i)(?:^|[T\s,_]|\bat\s)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,]\d+)?)?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)?(?:\s*(?:utc|\(.*\))$)?"
)


def _day_number(year: int, month: int, day: int) -> int | None:
    with suppress(ValueError):
        return (date(year, month, day) - date(1970, 1, 1)).days
    return None


def _readings(figures: int) -> dict[str, int]:
    """The days since 1970 that a numeric date could mean: one for each order of its parts that gives a plausible date.

    `figures` holds its three numbers: 29072026 for 29/07/2026, and 29070026 for 29/07/26.
    """
    first, second, last = figures // 10**6, figures // 10**4 % 100, figures % 10**4
    dates = {"day-first": (last, second, first), "month-first": (last, first, second)}
    if last < 100:
        dates["year-first"] = (first, second, last)
    days = {order: _day_number(2000 + year % 100, month, day) for order, (year, month, day) in dates.items()}
    return {order: day for order, day in days.items() if day and day * DAY >= _FIRST_MATCH}


def _read_day(text: str) -> tuple[int, int] | None:
    """The day since 1970, and the date's figures if their order is ambiguous without the rest of the column, else 0."""
    text = re.sub(r"[年月]", "-", text).strip(" ,.日")
    if numeric := re.fullmatch(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+((?:20)?\d\d)", text):
        figures = int(numeric[1]) * 10**6 + int(numeric[2]) * 10**4 + int(numeric[3])
        return next(((day, figures) for day in _readings(figures).values()), None)
    if len(text) > 40 or ":" in text or not re.search(r"^20\d\d|[A-Za-z]{3}", text):
        return None
    with suppress(ValueError, ArithmeticError):
        # A whole date leaves nothing for the default to fill in.
        parsed = {dateutil.parser.parse(text, default=datetime(year, year, year), ignoretz=True) for year in (1, 3)}
        if len(parsed) == 1:
            return (parsed.pop().date() - date(1970, 1, 1)).days, 0
    return None


def _written_times(text: pl.Series) -> pl.DataFrame:
    """`seconds` and `figures` of written dates. Few days are distinct, so each is read once."""
    text = text.str.replace(r"(\dT\d\d)(\d\d)(\d\d)", "$1:$2:$3")  # ISO 8601 without colons
    day_text = text.str.replace(_CLOCK, " ")
    days = {each: day for each in day_text.unique() if (day := _read_day(each))}
    day_numbers, figures = (
        day_text.replace_strict({each: day[at] for each, day in days.items()}, default=None, return_dtype=pl.Int64)
        for at in (0, 1)
    )

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    zone = (3600 * number("zone_hours") + 60 * number("zone_minutes")) * pl.when(sign="-").then(-1).otherwise(1)
    clock = pl.when(number("hour") < 24, number("minute") < 60).then(3600 * hour + 60 * number("minute"))
    clocks = text.str.extract_groups(_CLOCK).struct.unnest()
    return clocks.select(seconds=clock + number("second") - zone + pl.lit(day_numbers) * DAY, figures=figures)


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
        compact = pl.Series(times[short]).cast(pl.String).str.extract(r"^(20\d{6})$")
        serial = pl.Series((times[short] - _SERIAL_OF_1970) * DAY)
        times[short] = compact.str.to_date("%Y%m%d", strict=False).dt.epoch("s").fill_null(serial).clip(1).to_numpy()
    return times


def read_times(column: pl.Series) -> dict[str, np.ndarray]:
    """`start_time` in Unix seconds; and `date_figures`, if any date needs `settle_dates`."""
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
    if dates["figures"].max():
        read["date_figures"] = dates["figures"].fill_null(0).to_numpy().astype(np.int32)
    return read


def _in_range(times: np.ndarray) -> np.ndarray:
    """Databases write a missing time as 0."""
    sound = (times >= _FIRST_MATCH) & (times <= _FAR_FUTURE)
    return np.select([sound, (times == 0) | (times == EMPTY)], [times, EMPTY], UNREADABLE)


def _possible_orders(figures: np.ndarray) -> list[str]:
    """The orders that fit all these dates, leaving out any that reads them exactly as another does."""
    readings = [_readings(each) for each in np.unique(figures).tolist()]
    orders = [order for order in DATE_ORDERS if all(order in each for each in readings)]
    days = {order: [each[order] for each in readings] for order in orders}
    next_year = (date(date.today().year + 1, 1, 1) - date(1970, 1, 1)).days
    days = {order: read for order, read in days.items() if max(read) < next_year} or days
    # Year first is rare, so it is considered only if it brings the dates closer together.
    if np.ptp(days.get("year-first", 0)) > min(map(np.ptp, days.values()), default=0):
        del days["year-first"]
    return list({tuple(read): order for order, read in days.items()}.values())


def settle_dates(parsed: dict[str, np.ndarray], sources: Sequence[str], chosen: str | None) -> None:
    """Read dates such as 01/02/26 in the order that the rest of their column shows, or else their series of files.

    If neither shows it, the `chosen` order applies.
    """
    if "date_figures" not in parsed:
        return
    figures = parsed.pop("date_figures")
    dated = pl.DataFrame({"source": parsed["position"] >> ROW_BITS, "figures": figures}).with_row_index()
    dated = dated.filter(pl.col("figures") > 0)
    dated = dated.with_columns(series=pl.Series(list(map(series_of, sources))).gather(dated["source"]))
    for _, series in dated.group_by("series", maintain_order=True):
        series_orders = _possible_orders(series["figures"].to_numpy())
        for (source,), column in series.group_by("source", maintain_order=True):
            rows = column["index"].to_numpy()
            orders = _possible_orders(figures[rows])
            shown = next((each[0] for each in (orders, series_orders) if len(each) == 1), chosen)
            distinct, at = np.unique(figures[rows], return_inverse=True)
            with naming(sources[source]):
                shifts = np.array([_shift(each, shown, orders) for each in distinct.tolist()])
            parsed["start_time"][rows] += shifts[at] * DAY


def _shift(figures: int, order: str | None, possible: Sequence[str]) -> int:
    """The days to add to a date's provisional reading to get its reading in `order`."""
    readings = _readings(figures)
    first = next(iter(readings.values()))
    if order is None and len(set(readings.values())) > 1:
        flags = " or ".join(f"--dates {each}" for each in possible or readings)
        raise UserError(
            "its dates do not show the order of day, month and year, as in "
            f"{figures // 10**6:02}/{figures // 10**4 % 100:02}/{figures % 10**4:02}. Add {flags}."
        )
    return readings.get(order or "", first) - first


def _seconds(text: str) -> int:
    """41:07, 1:01:07, 41m 7s, PT41M7S, or a spreadsheet's or pandas' days before a clock."""
    days = 0
    if before := re.match(r"1899-12-3[01] |1900-01-(\d\d) |(\d+) days?,? ", text):
        days, text = int(before[1] or before[2] or 0), text[before.end() :]
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):(\d\d)(?:\.\d+)?", text):
        hours, minutes, seconds = clock.groups(0)
        if clock[1] and seconds == "00" and days * DAY + 3600 * int(hours) >= _LONG_GAME:
            return (24 * days + int(hours)) * 60 + int(minutes)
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
    return integers(column, _seconds, DAY)
