import csv
import gzip
import io
import json
import sys

import polars as pl
import pytest
import torch
from board_maker import make_boards

from dota_draft.errors import UserError
from dota_draft.models.scoring import ANY_RANK
from dota_draft.run import Run
from dota_draft.store.record import RunRecord

HEADER = "radiant_team,dire_team,avg_rank_tier\n"
PLAIN = HEADER + '"[8, 1, 2, 3, 4]","[36, 44]",54\n[],[],\n[5],[],41\n'
FRAME = pl.DataFrame(
    {"radiant_team": [[8, 1, 2, 3, 4], [], [5]], "dire_team": [[36, 44], [], None], "avg_rank_tier": [54, None, 41]}
)


@pytest.fixture
def run(advisor, monkeypatch):
    monkeypatch.setattr(Run, "model", advisor.model)
    return Run(RunRecord("id", "name", "FINISHED", 0, {}, set(), {}, {}, ""))


@pytest.fixture
def predict(model_file, home, dota_draft):
    """The printed rows, and stderr."""

    def run(text):
        (home / "boards.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        printed = dota_draft("predict", home / "boards.csv", "--model", model_file)
        return list(csv.reader(io.StringIO(printed))), dota_draft.output.err

    return run


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        gzip.compress(PLAIN.encode()),
        PLAIN.encode("utf-16"),
        json.dumps(FRAME.to_dicts()),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "Scrims\n\nRadiant Team;DIRE_TEAM;Avg Rank Tier;\n8,1,2,3,4;36,44;5.4E+01;\n;;;\n\n[];[];;\n5.0;;41;\n;;;\n",
        "id\tdire_team\tradiant_team\tavg_rank_tier\n1\t36 44\t8 1 2 3 4\t54\n2\t\t\tNaN\n3\t\t5 0 0 0 0\t41\n",
        HEADER + '"Juggernaut, anti-mage, AXE, Bane, 4",necro|pa,Legend 4\n{},{},0\nCrystal Maiden,,archon',
        "r1,r2,r3,r4,r5,d1,d2,d3,d4,d5,avg_rank_tier\n8,1,2,3,4,36,,44,,,54\n0,0,0,0,0,0,0,0,0,0,\ncm,,,,,,,,,,41\n",
    ],
    ids=["plain", "gzip", "utf16", "json", "windows", "spreadsheet", "tabs", "names", "slots"],
)
def test_boards_as_users_save_them(predict, advisor, text):
    boards = make_boards([([1, 2, 3, 4, 8], [36, 44]), ([], []), ([5], [])])
    expected = advisor.model.score(boards, torch.tensor([5, ANY_RANK, 4])).sigmoid()
    (header, *rows), said = predict(text)
    assert header[-1] == "p_radiant" and all(header)
    assert [float(row[-1]) for row in rows] == pytest.approx(expected.tolist(), abs=1e-7)
    assert "averaged over the training matches' rank mix: 1 row" in said


def test_a_frame_gains_the_same_chances(predict, run):
    scored = run.predict(FRAME.with_columns(note=pl.struct(a=1)))
    assert scored.columns == [*FRAME.columns, "note", "p_radiant"]
    assert scored["p_radiant"].to_list() == pytest.approx([float(row[-1]) for row in predict(PLAIN)[0][1:]])
    assert run.predict(FRAME.clear()).shape == (0, 4)
    with pytest.raises(UserError, match="row 1: Unknown hero 'nobody'"):
        run.predict(pl.DataFrame({"radiant": ["axe", "nobody"], "dire": ["", ""]}))


def test_russian_and_chinese_names_are_whole_heroes(run):
    written = ["праймал бист", "шадоу шаман, кристал мейден", "пудж акс", "斧王，冰女、黑鸟", "скныефд ьфшвут"]
    meant = [[137], [27, 5], [14, 2], [2, 5, 76], [5]]
    from_names, from_ids = (
        run.predict(pl.DataFrame({"radiant_team": teams, "dire_team": ["necro"] * 5}))["p_radiant"].to_list()
        for teams in (written, meant)
    )
    assert from_names == from_ids


def test_json_has_the_same_rows(predict, command, home, model_file):
    (header, *rows), _ = predict(PLAIN)
    printed = json.loads(command("predict", home / "boards.csv", "--model", model_file, "--json"))
    assert [list(row) for row in printed] == [header] * 3
    assert [row["p_radiant"] for row in printed] == pytest.approx([float(row[-1]) for row in rows])


def test_match_details_are_boards_too(run):
    players = [{"hero_id": hero, "isRadiant": hero <= 5} for hero in range(1, 11)]
    teams = pl.DataFrame({"radiant_team": [[1, 2, 3, 4, 5]], "dire_team": [[6, 7, 8, 9, 10]]})
    chances = [run.predict(frame)["p_radiant"][0] for frame in (pl.DataFrame({"players": [players]}), teams)]
    assert chances[0] == chances[1]


def test_other_columns_pass_through_as_text(predict):
    rows, said = predict(
        'id,note,note,p_radiant,radiant_team,dire_team\n007,"a, ""b""\nc",=1+1,0.9,155,\n-1.5,,,,1,2\n'
    )
    assert [row[:-1] for row in rows] == [
        ["id", "note", "note", "radiant_team", "dire_team"],
        ["007", 'a, "b"\nc', "'=1+1", "155", ""],
        ["-1.5", "", "", "1", "2"],
    ]
    assert "No training games for Largo, so scored as an empty slot: 1 row, from line 2" in said


def test_text_is_printed_as_utf8_whatever_the_console_encodes(predict, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n"))
    predict("name,radiant_team,dire_team\n" + "Игрок,5,36")
    assert console.buffer.getvalue().decode().split("\n")[1].startswith("Игрок,5,36,0.")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 2 3 4 5 6,,", "over five heroes"),
        ("1 2,axe,", r"Axe \(id 2\) is on the board twice"),
        ("1,201,", "201 is beyond this model's table"),
        ("1,99999999999999999999,", "is beyond this model's table"),
        ("-3,,", "Unknown hero '-3'"),
        ("1.2,,", "Unknown hero '1.2'"),
        ("necrofos,,", "Did you mean Necrophos"),
        ("1,2,99", "'99' is not a rank"),
        ("1,2,54,3", "more cells than the header"),
        ("[1,2],", "cut short"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_nothing_is_printed(predict, capsys, row, message):
    with pytest.raises(UserError, match=f"boards.csv: line 6: .*{message}"):
        predict(f'Title\n{HEADER}"1,\n2",3,\n\n{row}\n4,5,\n')
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no header"), ("radiant_team,x\n1,2\n", "column named dire_team"), (HEADER, "no boards")],
)
def test_bad_files(predict, text, message):
    with pytest.raises(UserError, match=message):
        predict(text)


def test_the_advisors_model_predicts_when_none_is_named(command, model_file, home):
    (boards := home / "boards.csv").write_text("radiant_team,dire_team\naxe,necro\n")
    by_starter = command("predict", boards)
    assert by_starter == command("predict", boards, "--model", "starter")
    command("pin", model_file)
    assert by_starter != command("predict", boards) == command("predict", boards, "--model", model_file)
