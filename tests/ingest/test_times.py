from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from sample_matches import as_csv, hash_of, ingest_files, make_matches, workbook

from dota_draft.errors import UserError
from dota_draft.ingest.fields.times import durations, read_times
from dota_draft.ingest.formats import csv_files
from dota_draft.ingest.values import UNREADABLE

MOMENT = int(datetime(2026, 7, 29, 20, 3, 15, tzinfo=UTC).timestamp())
MIDNIGHT = MOMENT - MOMENT % 86_400
TIMES = {
    MOMENT: [
        "2026-07-29T20:03:15Z",
        "2026-07-29 20:03:15.250 UTC",
        "2026-07-30T04:03:15+08:00",
        "2026-07-29 15:03:15-05",
        "20260729T200315",
        "2026/07/29 20:03:15",
        "2026年7月29日 20:03:15",
        "29.07.2026, 20:03:15",
        "7/29/26 8:03:15 PM",
        "29-Jul-26 20:03:15",
        "July 29, 2026 at 8:03:15 pm",
        "Wed, 29 Jul 2026 20:03:15 GMT",
        "Wed Jul 29 2026 22:03:15 GMT+0200 (Central European Summer Time)",
        "Wed Jul 29 20:03:15 2026",
        "46232.835590278",
        "46232,835590278",
        f"{MOMENT}.75",
        f"{MOMENT:,}",
        f"/Date({MOMENT}000)/",
    ],
    MIDNIGHT: ["29 Jul 2026", "29/07/2026", "2026.07.29", "46232", "20260729", "7/29/2026 12:00 AM"],
    UNREADABLE: [
        "Jul 2026",
        "29 Jul",
        "20:03:15",
        "31/02/2026",
        "2026-07-29 25:00",
        "2026-07-29 20:03 EST",
        "155",
        "2026",
    ],
}


@pytest.mark.parametrize("expected", TIMES)
def test_start_times(expected):
    read = read_times(pl.Series(TIMES[expected]))["start_time"]
    assert dict(zip(TIMES[expected], read.tolist(), strict=True)) == dict.fromkeys(TIMES[expected], expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["41:07", "0:41:07", "41m 7s", "PT41M7S", "0 days 00:41:07", "2467.0"], [2467] * 6),
        (["60:10:00", "41:07:00", "02:30:00"], [3610, 2467, 150]),
        (["41:07:00", "1:05:00", "1:01:07"], [2467, 3900, 3667]),
        (["1:05:00", "0:41:00"], [3900, 2460]),
    ],
)
def test_durations(cells, expected):
    assert durations(pl.Series(cells)).tolist() == expected


MATCHES = [
    match | {"start_time": 1_783_000_000 + 43_200 * at} for at, match in enumerate(make_matches())
]  # 2 to 17 July


def dated(matches, form):
    return as_csv(
        [m | {"start_time": datetime.fromtimestamp(m["start_time"], UTC).strftime(form + " %X")} for m in matches]
    )


@pytest.mark.parametrize(("form", "flag"), [("%d/%m/%Y", "day-first"), ("%m/%d/%Y", "month-first")])
def test_one_date_settles_day_and_month_for_its_column_or_a_flag_does(home, monkeypatch, form, flag):
    monkeypatch.setattr(csv_files, "BLOCK", 5000)
    whole, early = (hash_of(home, part) for part in (MATCHES, MATCHES[:20]))
    assert ingest_files(home, {"a.csv": dated(MATCHES, form)}).hash == whole
    assert ingest_files(home, {"1.csv": dated(MATCHES[:20], form), "2.csv": dated(MATCHES[20:], form)}).hash == whole
    with pytest.raises(UserError, match=r"ours\.csv: .*--dates day-first or --dates month-first"):
        ingest_files(home, {"ours.csv": dated(MATCHES[:20], form), "theirs.csv": dated(MATCHES[20:], form)})
    assert ingest_files(home, {"a.csv": dated(MATCHES[:20], form)}, dates=flag).hash == early


@pytest.mark.parametrize("unit", ["seconds", "minutes"])  # typed as 41:07, a spreadsheet stores 41 hours
def test_a_workbooks_own_dates_and_times(home, unit):
    def cells(match):
        start = datetime.fromtimestamp(match["start_time"], UTC).replace(tzinfo=None)
        return (match | {"start_time": start, "duration": timedelta(**{unit: match["duration"]})}).values()

    book = workbook({"Sheet1": [list(MATCHES[0]), *map(cells, MATCHES)]})
    assert ingest_files(home, {"a.xlsx": book}).hash == hash_of(home, MATCHES)
