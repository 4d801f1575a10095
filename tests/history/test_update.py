import json
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from filelock import FileLock
from opendota_server import Server, world_of

from dota_draft import api
from dota_draft.advisor import Advisor
from dota_draft.advisor.preferences import pin_model, pinned_model
from dota_draft.collect import opendota
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import snapshot_names
from dota_draft.errors import UserError
from dota_draft.models.saved import load_model
from dota_draft.models.starter import STARTER_FILE
from dota_draft.updating import steps

DAY, FIRST_DAY = 86_400, 2_208_988_800  # 2040-01-01
MATCHES = simulate(Simulation(3000))
WORLD = world_of(replace(MATCHES, start_time=FIRST_DAY + np.arange(3000) * 3 * DAY // 3000))
BRIEF = {"epochs": 1, "min_lineups": 0}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(opendota, "time", SimpleNamespace(time=time.time, sleep=lambda seconds: None))
    with Server(WORLD, FIRST_DAY + DAY, time.time, per_minute=10**6) as running:
        yield running


def advisor():
    return Advisor.load().model.card


def test_the_starter_is_small_credited_and_advises_in_an_empty_home(home, dota_draft):
    answer = json.loads(dota_draft("advise", "--enemy", "necro", "--json"))
    assert len(answer["picks"]) > 4 and "starter model, and its matches are" in answer["warnings"][0]
    assert "MIT" in answer["model"]["credits"][0] and "CC BY 4.0" in answer["model"]["credits"][1]
    assert STARTER_FILE.stat().st_size < 1_000_000 and not list(home.iterdir())
    model = load_model(STARTER_FILE)
    assert max(max(table.shape, default=0) for table in model.tables.values()) <= len(model.hero_games)


def test_daily_updates_chain_across_a_patch_and_count_no_match_twice(server, monkeypatch):
    first = api.update(base_url=server.url, **BRIEF)
    assert (first.before, first.after) == ("starter", advisor().run_id) and first.rose and first.fell
    again = api.update(base_url=server.url, **BRIEF)
    assert not again.switched and again.new_matches == 0 and advisor().run_id == first.after

    server.constants["patch"].append({"name": "9.99", "date": "2040-01-02T06:00:00.000Z"})
    server.set_now(FIRST_DAY + 2 * DAY)
    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(steps, "compare", Mock(side_effect=KeyboardInterrupt))
        api.update(base_url=server.url, **BRIEF)
    assert advisor().run_id == first.after
    second = api.update(base_url=server.url, **BRIEF)
    assert (second.before, second.patch) == (first.after, "9.99") and "Patch: 9.99 (was " in str(second)
    assert snapshot_names() == [first.snapshot, second.snapshot]

    _, _, one, two = advisor().lineage
    assert one.match_ids[0] == WORLD["match_id"][0] and two.match_ids[0] == one.match_ids[1] + 1
    assert first.new_matches + second.new_matches == two.match_ids[1] - one.match_ids[0] + 1
    assert len(advisor().credits) == 2


def test_files_add_only_what_is_new_a_worse_model_is_refused_and_a_pin_moves(tmp_path, dota_draft):
    api.ingest(WORLD[:1500], "mine")
    mine = api.train(arch="linear", snapshot="mine", refit=True, epochs=8, batch_size=256)
    pin_model(tmp_path / "mlruns" / "models" / f"{mine.id}.safetensors")
    WORLD[:1520].write_parquet(few := tmp_path / "few.parquet")
    report = json.loads(dota_draft("update", str(few), "--json"))
    assert (report["switched"], report["new_matches"], report["already_seen"]) == (False, 20, 1500)

    worse = api.update(WORLD, lr=1.0, warmup=0, **BRIEF)
    assert not worse.switched and worse.losses.worse and advisor().run_id == mine.id

    few_more = api.update(WORLD[1400:1560], **BRIEF)
    assert few_more.new_matches == 60 and pinned_model().stem == few_more.after
    advice = Advisor.load().advise(position="any", min_games=0, top=200)
    absent = set(np.setdiff1d(MATCHES.heroes[:1500], MATCHES.heroes[1500:1560]).tolist())
    assert absent and {pick.hero_id for pick in advice.picks if pick.from_history} == absent


def test_a_few_undated_matches_are_left_out_and_the_way_back_names_a_pinned_file(tmp_path):
    (friend := tmp_path / "a friend.safetensors").write_bytes(STARTER_FILE.read_bytes())
    pin_model(friend)
    one_blank = WORLD[:300].with_columns(WORLD["start_time"][:300].clone().scatter(7, None))
    report = api.update(one_blank, **BRIEF)
    assert (report.new_matches, report.undated) == (299, 1) and report.patch and advisor().own.start_times
    assert str(report).endswith(f"dota-draft pin '{friend}'")


def test_mistakes_are_named(home):
    with pytest.raises(UserError, match="chooses history itself"):
        api.update(WORLD, history="starter")
    (home / "data").mkdir()
    with FileLock(home / "data" / ".update.lock"), pytest.raises(UserError, match="Another update"):
        api.update(WORLD)
