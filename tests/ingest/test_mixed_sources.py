"""Sources that are sound but for a few records, or that only mislead when they are read together."""

import json

import pandas as pd
import pytest
from sample_matches import as_csv, as_lines, ingest_content, ingest_files, make_matches

from dota_draft.errors import UserError
from dota_draft.ingest.intake import ingest

MATCHES = make_matches(100)


def a_row_a_player(matches, ids):
    return as_csv(
        [
            {"match_id": match_id, "hero_id": hero, "is_radiant": slot < 5, "win": (slot < 5) == match["radiant_win"]}
            for match_id, match in zip(ids, matches, strict=True)
            for slot, hero in enumerate(match["radiant_team"] + match["dire_team"])
        ]
    )


def test_a_folder_that_holds_the_rejected_lists_does_not_bring_their_rows_back(home):
    (folder := home / "data").mkdir()
    turbo = [match | {"game_mode": 23} for match in MATCHES[:40]]
    (folder / "july.csv").write_text(as_csv(turbo + MATCHES[40:70]))
    assert ingest(folder, "july").rejected_file
    (folder / "july.csv").write_text(as_csv(MATCHES[70:]))
    assert ingest(folder, "august").kept == 30


def test_error_replies_among_files_of_one_match_are_dropped_and_shown_as_they_are(home):
    records = [{"error": "Not Found"} if at % 9 == 7 else match for at, match in enumerate(MATCHES)]
    ingested = ingest_files(home, {f"{at}.json": json.dumps(record) for at, record in enumerate(records)})
    assert (ingested.kept, ingested.dropped) == (89, {"unreadable_row": 11})
    assert "Not Found" in (home / ingested.rejected_file).read_text()


def test_a_named_file_of_rows_without_keys_is_refused(home):
    (home / "a.csv").write_text(as_csv(MATCHES[:50]))
    (home / "b.json").write_text(json.dumps([list(match.values()) for match in MATCHES[50:]]))
    with pytest.raises(UserError, match=r"b\.json: its records have no keys"):
        ingest([home / "a.csv", home / "b.json"], "both")


def test_rows_that_cannot_be_joined_are_counted(home):
    ids = [""] * 20 + [match["match_id"] for match in MATCHES[20:]]
    ingested = ingest_content(home, a_row_a_player(MATCHES, ids) + ",,,\n")
    assert ingested.kept == 80 and "200 rows of" in str(ingested)


def test_long_tables_that_each_number_their_matches_are_refused_unless_they_are_copies(home):
    first, second = a_row_a_player(MATCHES[:60], range(1, 61)), a_row_a_player(MATCHES[60:], range(1, 41))
    with pytest.raises(UserError, match="each table counts from 1"):
        ingest_files(home, {"a.csv": first, "b.csv": second})
    assert ingest_files(home, {"a.csv": first, "b.csv": first}).kept == 60


@pytest.mark.parametrize(("loss", "kept"), [(0, 92), (-1, 100)])
def test_minus_one_means_the_same_in_records_with_other_keys(home, loss, kept):
    records = [match | {"radiant_win": 1 if match["radiant_win"] else loss} for match in MATCHES]
    records[:8] = [record | {"radiant_win": -1, "note": "odd"} for record in records[:8]]
    assert ingest_content(home, as_lines(records), "matches.jsonl").kept == kept


@pytest.mark.parametrize(("header", "if_radiant", "if_dire"), [("winner", "Radiant", "Dire"), ("dire_win", 0, 1)])
def test_a_second_winner_column_must_agree(home, header, if_radiant, if_dire):
    records = [match | {header: if_radiant if match["radiant_win"] else if_dire} for match in MATCHES]
    assert ingest_content(home, as_csv(records)).kept == 100
    records[5] |= {"radiant_win": False, header: if_radiant}
    with pytest.raises(UserError, match="differ on who won"):
        ingest_content(home, as_csv(records))
    assert ingest_content(home, as_csv(records), columns=["radiant_win=radiant_win"]).kept == 100


def test_a_pandas_column_of_several_types_is_refused_with_an_example(home):
    with pytest.raises(UserError, match=r"several types.*7\.41b"):
        ingest(pd.DataFrame(MATCHES).assign(patch=[7.41] * 50 + ["7.41b"] * 50), "mixed")


def test_short_decimal_durations_and_the_mode_numbered_zero_are_read(home):
    records = [match | {"duration": 900.5, "game_mode": 0} for match in MATCHES]
    assert ingest_content(home, as_csv(records), modes="unknown").kept == 100
