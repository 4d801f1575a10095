"""A report loses nothing: not the user's files, not an earlier report, and not an earlier search's winner."""

import os
import re

import pytest
from cells import cell_of
from released_homes import unpack_home

from dota_draft import api
from dota_draft.data.snapshot import read_manifest
from dota_draft.runs.compose import compose
from dota_draft.store.client import open_store
from dota_draft.studies.report import page
from dota_draft.studies.report.files import replace_report
from dota_draft.studies.search.winner import lasting_recipe

DEMO = ["masking", "name=demo", "arch=linear,set"]


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(page, "sections_of", lambda study: [])


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_only_a_reports_own_files_are_replaced(tmp_path):
    first = {"report.html": b"1", "figures/ladder.svg": b"1", "figures/scaling.svg": b"1", "tables/gains.csv": b"1"}
    replace_report(tmp_path, first)
    for name in ("figures/ladder.svg", "figures/mine.png", "tables/effects.csv"):
        (tmp_path / name).write_bytes(b"mine")
    second = {"report.html": b"2", "figures/ladder.svg": b"2", "tables/effects.csv": b"2"}
    for _ in range(2):
        replace_report(tmp_path, second)
    kept = ("figures/ladder.yours1.svg", "figures/mine.png", "tables/effects.yours1.csv")
    assert contents(tmp_path) == second | dict.fromkeys(kept, b"mine")


def test_a_folder_of_the_first_release_loses_only_what_it_wrote(tmp_path):
    (tmp_path / "figures").mkdir()
    for age, name in enumerate(["figures/curves.svg", "report.html", "figures/ladder.pdf", "figures/mine.pdf"]):
        (tmp_path / name).write_bytes(b'<meta name="fingerprint"')
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    replace_report(tmp_path, {"report.html": b"new"})
    assert set(contents(tmp_path)) == {"report.html", "figures/curves.svg", "figures/mine.pdf"}


def test_judging_afresh_leaves_the_stored_report_alone(demo, as_demo, store):
    own = api.report(api.load_study(demo)).read_bytes()
    for word in ("margin=0.01", "measures=5v5", "baseline=set uniform", "diagnostics.min_games=2"):
        assert re.search(f"dota-draft report {demo[:8]} .*{word}", api.report(api.load_study(demo, word)).read_text())
    fewer = api.ablate(*DEMO, *as_demo, seeds=1)
    assert "seeds=1" in api.report(fewer).read_text() and fewer.parent_id != demo
    assert store.read(demo, "report.html") == own
    assert api.ablate(*DEMO, *as_demo, seeds=2).parent_id == demo


def winners_command(search):
    return re.search(r"dota-draft train ([\w=-]+)", api.report(api.load_study(search)).read_text())[1]


def test_a_second_search_of_one_name_leaves_the_first_its_winner(small, store):
    searches = [
        {"name": "again", "settings": {"arch": "linear", "epochs": 1}, "space": {"lr": [r]}} for r in (0.1, 0.2)
    ]
    first = api.sweep(searches[0], *small, trials=1)
    printed = winners_command(first.parent_id)
    api.sweep(searches[1], *small, trials=1)
    assert cell_of(printed, *small).key == api.load_run(first.record.winner.run_id).tags["key"]
    assert cell_of("recipe=again", *small).config.lr == 0.2


def test_a_search_of_the_first_release_keeps_its_winner_too(tmp_path, monkeypatch):
    unpack_home("0.1.0", tmp_path)
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    first, store = api.load_study("rates"), open_store()
    assert first.held_out_matches() == read_manifest("collected").sizes["val"]
    store.write(first.parent_id, "report.html", b"dota-draft train recipe=rates")
    api.report(api.sweep("rates", "snapshot=collected", "epochs=1", trials=1))
    stored = re.search(rb"dota-draft train ([\w=-]+)", store.read(first.parent_id, "report.html"))[1].decode()
    assert stored == winners_command(first.parent_id)
    assert cell_of(stored).config.lr == first.record.winner.params["lr"]


def test_a_restored_recipe_ignores_a_default_that_came_later(tmp_path, monkeypatch):
    """As if the search had been of the first release's Transformer, which had no `init`."""
    unpack_home("0.1.0", tmp_path)
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    search, store = api.load_study("rates"), open_store()
    search.record.winner.run_id = api.runs(arch="transformer")["id"].item()
    recipe = b"# @package _global_\ndefaults: [{override /arch: transformer}]\narch: {layers: 1}"
    store.write(search.parent_id, "rates.yaml", recipe)
    arch = compose([f"recipe={lasting_recipe(store, search.parent_id, search.record)}"]).arch
    assert (arch["layers"], arch["init"]) == (1, "even") and compose([]).arch["init"] == "by_side"
