import csv
import errno
import json
import os
import random
import subprocess
import sys

import pytest
from sample_matches import as_csv, ingest_content, make_matches, without
from typer.testing import CliRunner

from dota_draft.cli import app
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.formats import MODE_NOT_RECORDED, RANKED_ALL_PICK
from dota_draft.draft.states import visits
from dota_draft.errors import UserError
from dota_draft.ingest.cohort import Cohort
from dota_draft.ingest.describe import describe
from dota_draft.ingest.intake import ingest

MATCHES = make_matches()


def kept_ids(outcome):
    return open_snapshot(outcome.name).matches.match_id.tolist()


def rejected(outcome):
    with outcome.rejected_file.open(newline="") as file:
        return list(csv.DictReader(file))


def test_each_dropped_row_is_counted_and_listed_with_its_reason(home):
    faults = [
        ("other_mode", {"game_mode": 23}),
        ("other_lobby", {"lobby_type": 0}),
        ("too_short", {"duration": 360}),
        ("no_duration", {"duration": None}),
        ("unreadable_duration", {"duration": "1.234"}),
        ("no_winner", {"radiant_win": None}),
        ("unreadable_winner", {"radiant_win": "maybe"}),
        ("incomplete_lineup", {"dire_team": [0, 201, 202, 203, 204]}),
        ("incomplete_lineup", {"dire_team": [201, 202, 203, 204]}),
        ("incomplete_lineup", {"dire_team": [201, 202, 203, 204, 205, 206]}),
        ("repeated_hero", {"radiant_team": [1, 2, 3, 4, 5], "dire_team": [5, 6, 7, 8, 9]}),
        ("unreadable_dire_team", {"dire_team": [70_000, 201, 202, 203, 204]}),
        ("unreadable_dire_team", {"dire_team": "Axe,Bane,Lina,Lion,Nobody"}),
    ]
    records = [match | change for match, (_, change) in zip(MATCHES, faults, strict=False)]
    sound = [
        MATCHES[20] | {"duration": 361},
        MATCHES[21] | {"avg_rank_tier": None, "dire_team": [201, 202, 203, 204, 999]},
    ]
    outcome = ingest_content(home, "Title\n" + as_csv(records + sound))
    assert {int(row["row"]): row["reason"] for row in rejected(outcome)} == {
        line: reason for line, (reason, _) in enumerate(faults, 3)
    }
    assert sum(outcome.dropped.values()) == len(faults)
    assert kept_ids(outcome) == [match["match_id"] for match in sound]
    assert outcome.manifest.mode == RANKED_ALL_PICK


def test_repeats_merge_and_conflicts_drop_in_any_order(home):
    first, second, third = MATCHES[:3]
    records = [
        *MATCHES,
        first | {"radiant_team": first["radiant_team"][::-1], "avg_rank_tier": None},
        second | {"radiant_win": not second["radiant_win"]},
        third | {"radiant_team": third["dire_team"], "dire_team": third["radiant_team"]},
        third,
    ]
    expected = ingest_content(home, as_csv([first, *MATCHES[3:]])).manifest.hash
    for seed in range(5):
        outcome = ingest_content(home, as_csv(random.Random(seed).sample(records, len(records))))
        assert outcome.dropped == {"duplicate": 1, "conflicting_duplicate": 5}
        assert outcome.hash == expected


def test_filters_without_a_column_are_named(home):
    outcome = ingest_content(home, as_csv([without(match, "game_mode", "lobby_type") for match in MATCHES]))
    assert outcome.summary["unchecked"] == {"game_mode": 30, "lobby_type": 30}
    assert outcome.manifest.mode == MODE_NOT_RECORDED


@pytest.mark.parametrize(
    ("cohort", "wanted"),
    [
        ({"since": "2026-07-26", "until": "2026-07-26"}, lambda m: 1_785_024_000 <= m["start_time"] < 1_785_110_400),
        ({"patch": "7.40"}, lambda m: m["start_time"] == 1_774_313_458),
        ({"min_rank": "Archon", "max_rank": "legend"}, lambda m: 40 <= m["avg_rank_tier"] < 60),
        ({"modes": "all"}, lambda m: True),
        ({"modes": "captains-mode,23"}, lambda m: m["game_mode"] != 22),
    ],
)
def test_cohorts(home, cohort, wanted):
    changes = [{"start_time": 1_774_313_458}, {"start_time": 1_774_313_459}, {"game_mode": 2}, {"game_mode": 23}]
    records = [match | dict(*changes[index : index + 1]) for index, match in enumerate(make_matches(40))]
    ranked = [m for m in records if "modes" in cohort or m["game_mode"] == 22]
    assert kept_ids(ingest_content(home, as_csv(records), **cohort)) == [m["match_id"] for m in ranked if wanted(m)]


@pytest.mark.parametrize(
    "cohort",
    [{"modes": "turob"}, {"patch": "7.99"}, {"since": "1/2/26"}, {"min_rank": "divine", "max_rank": "herald"}],
)
def test_a_mistyped_cohort_names_the_value(cohort):
    with pytest.raises(UserError, match=next(iter(cohort.values()))):
        Cohort.parse(**cohort)


def test_rejected_rows_cannot_run_in_a_spreadsheet(home):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1", " =A1", "x;=A1"]
    records = [match | {"radiant_team": text} for match, text in zip(MATCHES, formulas, strict=False)]
    rows = rejected(ingest_content(home, as_csv(records + MATCHES[10:])))
    cells = [part.strip() for row in rows for cell in row.values() for part in cell.split(";")]
    assert len(rows) == len(formulas) and not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_a_name_takes_only_its_own_matches(home):
    first = ingest_content(home, as_csv(MATCHES), name="taken")
    again = ingest_content(home, json.dumps(MATCHES[::-1]), "other.json", name="taken")
    assert again.summary["existed"] and again.manifest == first.manifest
    with pytest.raises(UserError, match="never overwritten"):
        ingest_content(home, as_csv([MATCHES[0] | {"duration": 999}, *MATCHES[1:]]), name="taken")
    assert open_snapshot("taken").manifest.hash == first.manifest.hash


def leftovers(home):
    return sorted(path.name for path in (home / "data").glob("*/*") if path.name != ".lock")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_ingest_leaves_nothing_and_can_be_repeated(home, monkeypatch, failure):
    def fail(*_):
        raise failure

    with monkeypatch.context() as patch, pytest.raises(type(failure)):
        patch.setattr(os, "fsync", fail)
        ingest_content(home, as_csv(MATCHES * 2), name="again")
    assert leftovers(home) == []
    assert ingest_content(home, as_csv(MATCHES * 2), name="again").kept == 30


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["shutil.copyfileobj", "os.fsync", "freeze.describe"])
def test_a_killed_ingest_can_be_repeated_and_needs_no_torch(home, moment):
    (home / "m.csv").write_text(as_csv(MATCHES * 2))
    script = f"""import os, shutil, sys; from dota_draft.cli import main
from dota_draft.ingest import freeze
{moment} = lambda *_: sys.exit(1) if "torch" in sys.modules else os.kill(os.getpid(), 9)
main()"""
    assert subprocess.run([sys.executable, "-c", script, "ingest", home / "m.csv", "--name", "k"]).returncode == -9
    assert ingest([str(home / "m.csv")], "k").kept == 30
    assert leftovers(home) == ["k", "k.csv"]


@pytest.mark.parametrize("longest", [2100, 4000])
def test_short_games_are_called_out(home, longest):
    records = [match for match in make_matches(300) if match["duration"] <= longest]
    warnings = describe(open_snapshot(ingest_content(home, as_csv(records)).name))["warnings"]
    assert ["short games" in text for text in warnings] == [True] * (longest == 2100)


def test_the_commands_report_list_and_describe(home):
    (home / "m.csv").write_text(as_csv([*MATCHES, MATCHES[0]]))

    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    summary = json.loads(run("ingest", str(home / "m.csv"), "--name", "july", "--json"))
    assert (summary["kept"], summary["dropped"]) == (30, {"duplicate": 1})
    assert summary["snapshot"]["radiant_rate"] == sum(match["radiant_win"] for match in MATCHES) / 30
    assert "already held" in run("ingest", str(home / "m.csv"), "--name", "july")
    assert summary["hash"][:12] in run("snapshots")
    assert "7.41 100.0%" in run("snapshots", "july")


@pytest.mark.parametrize(
    ("file", "modes", "kept", "traces"),
    [
        ("public-2026.csv.gz", "ranked", 47_111, 0),
        ("very-high-2016.csv.gz", "ranked", 411_174, 0),
        ("uci-2016.zip", "ranked", 92_650, 0),
        ("captains-2015.jsonl.gz", "all", 44_488, 44_488),
        ("as-saved/repeated-pages.csv", "ranked", 83, 0),
        ("as-saved/spreadsheet-blank-rows.csv", "ranked", 82, 0),
        ("as-saved/wide-with-index.csv", "ranked", 200, 0),
        ("api/public-matches-2018.json", "ranked", 71, 0),
        ("api/public-matches-2026.json", "ranked", 3, 0),
        ("api/match-details.jsonl", "ranked", 10, 10),
        ("api/picks-only-2026.json", "ranked", 3, 3),
        ("api/steam-sequence.json", "all", 1, 1),
    ],
)
def test_real_files(real_data, file, modes, kept, traces):
    outcome = ingest([str(real_data / file)], "real", modes=None if modes == "ranked" else modes)
    assert (outcome.kept, outcome.summary["traces"]) == (kept, traces)
    assert "conflicting_duplicate" not in outcome.dropped
    if file.startswith("captains"):
        assert (visits(open_snapshot("real").matches.trace_sides) > 0).sum() == 16


def test_a_few_missing_durations_are_not_weighed_against_what_other_filters_leave(tmp_path):
    matches = [match | {"avg_rank_tier": 11} for match in make_matches(40)]
    matches[0]["avg_rank_tier"] = 71
    for match in matches[-12:]:
        match["duration"] = None
    assert sum(ingest_content(tmp_path, as_csv(matches), min_rank="divine").manifest.sizes.values()) == 1
