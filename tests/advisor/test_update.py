import json
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from opendota_server import Server, world_of
from safetensors.numpy import load_file
from starter_world import STARTER, matches_after_starter

from dota_draft import api
from dota_draft.advisor import Advisor
from dota_draft.advisor.comparison import Losses, doubt_about_winners
from dota_draft.advisor.preferences import pin_model, pinned_model
from dota_draft.advisor.update import steps
from dota_draft.advisor.update.movers import movers
from dota_draft.advisor.update.report import Update
from dota_draft.collect import opendota
from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import open_snapshot, read_manifest, snapshot_names
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import ancestor_of
from dota_draft.models import STARTER_FILE
from dota_draft.store.paths import local_model

DAY, FIRST_DAY = 86_400, 2_208_988_800  # 2040-01-01
MATCHES = simulate(Simulation(3000))
WORLD = world_of(replace(MATCHES, start_time=FIRST_DAY + np.arange(3000) * 3 * DAY // 3000))
FILE = world_of(matches_after_starter(3000)).with_columns(pl.col("match_id") - 8_950_000_000)
AXE = 2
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
    assert len(answer["picks"]) > 4 and "dota-draft update" in answer["warnings"][0]
    assert "MIT" in answer["model"]["credits"][0] and "CC BY 4.0" in answer["model"]["credits"][1]
    assert STARTER_FILE.stat().st_size < 1_000_000 and not list(home.iterdir())
    assert max(max(table.shape, default=0) for table in load_file(STARTER_FILE).values()) <= len(STARTER.hero_games)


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
    api.ingest(FILE[:300], "mine")
    own = ancestor_of(open_snapshot("mine"), Selection(refit=True))
    replace(STARTER, card=replace(STARTER.card, run_id="mine", lineage=[own])).save(mine := tmp_path / "mine")
    pin_model(mine)
    FILE[:320].write_parquet(few := tmp_path / "few.parquet")
    report = json.loads(dota_draft("update", str(few), "--json"))
    assert (report["switched"], report["new_matches"], report["already_seen"]) == (False, 20, 300)

    worse = api.update(FILE[:1500], lr=1.0, warmup=0, **BRIEF)
    assert "the new model is worse" in worse.reason and advisor().run_id == "mine"

    api.pool(["axe"])
    few_more = api.update(FILE[200:360], **BRIEF)
    assert "Your pool's win chance: Axe " in str(few_more)
    assert few_more.new_matches == 60 and pinned_model().stem == few_more.after


def test_a_few_matches_of_one_rank_and_no_dates_keep_the_other_heroes_and_ranks():
    without_axe = ~pl.concat_list("radiant_team", "dire_team").list.contains(AXE)
    few = FILE.filter(without_axe)[:60].drop("start_time").with_columns(avg_rank_tier=75)
    assert api.update(few, **BRIEF).retention["starter"]["strength"] > 0.9
    before, after = (
        {rank: each.advise(rank=rank, position="any", min_games=0, top=200) for rank in ("herald", "divine")}
        for each in (Advisor(STARTER), Advisor.load())
    )
    played = {*few["radiant_team"].explode(), *few["dire_team"].explode()}
    absent = before["herald"].ranking.keys() - played
    assert AXE in absent and {pick.hero_id for pick in after["herald"].picks if pick.from_history} == absent

    def rank_effects(advice):
        return [advice["herald"].ranking[hero] - advice["divine"].ranking[hero] for hero in sorted(played)]

    assert np.corrcoef(rank_effects(before), rank_effects(after))[0, 1] > 0.9
    assert not any("ranks are averaged" in note for note in after["herald"].warnings)


def test_bad_dates_are_mended_or_left_out_and_the_way_back_names_a_pinned_file(home):
    (friend := home / "a friend.safetensors").write_bytes(STARTER_FILE.read_bytes())
    pin_model(friend)
    starts = FILE["start_time"][:300].clone().scatter(7, None)
    starts.scatter([100, 299], starts[100] + 30 * DAY)
    report = steps.update_from_files(FILE[:300].with_columns(starts), {}, [], lambda words: STARTER)
    assert (report.new_matches, report.undated, report.redated, report.misdated) == (298, 1, 1, 1)
    assert read_manifest(report.snapshot).last_start == starts[298]
    assert str(report).endswith(f"dota-draft pin '{friend}'")
    listed = pl.read_csv(home / "data" / "rejected" / "_update.csv").select("match_id", "reason").rows()
    assert listed == [(FILE["match_id"][100], "redated_by_id"), (FILE["match_id"][299], "implausible_date")]


WON, ID, START = pl.col("radiant_win"), pl.col("match_id"), pl.col("start_time")
FIVE_YEARS_OF_IDS, FIVE_YEARS = 2_850_000_000, 5 * 365 * DAY


@pytest.mark.parametrize(
    ("file", "said"),
    [
        (FILE.with_columns(~WON), "contradict the model"),
        (FILE.with_columns(WON.shuffle(0)), "no signal"),
        (FILE.with_columns(WON ^ (START // 10 % 2 == 0)), "no signal"),
        (FILE.filter(WON | (START // 10 % 3 == 0)), "Are some of one side's wins missing?"),
        (FILE.with_columns(ID - FIVE_YEARS_OF_IDS, START - FIVE_YEARS), "older than its patch"),
        (FILE.with_columns(ID - FIVE_YEARS_OF_IDS).drop("start_time"), "older than its patch"),
        (FILE.with_columns(START - FIVE_YEARS).drop("match_id"), "older than its patch"),
        (FILE.with_columns(ID - FIVE_YEARS_OF_IDS), "3,000 with an implausible date"),
        (FILE.with_columns(START + 7 * FIVE_YEARS).drop("match_id"), "3,000 with an implausible date"),
    ],
)
def test_a_bad_file_changes_nothing_and_says_why(file, said):
    assert said in str(api.update(file, **BRIEF)) and advisor().run_id == "starter"


@pytest.mark.parametrize("count", [50, 300, 3000])
def test_honest_winners_are_not_doubted_even_after_a_large_patch(count):
    for seed in range(5):
        assert not doubt_about_winners(STARTER, matches_after_starter(count, seed, kept=0.7))


@pytest.mark.parametrize("interrupted", [True, False])
def test_a_refit_advises_only_once_it_has_passed_its_own_check(interrupted):
    def train(words):
        if "refit=true" not in words:
            return STARTER
        config = STARTER.card.config | {"choices": {"recipe": "update"}}
        card = replace(STARTER.card, run_id="faded", config=config)
        faded = replace(STARTER, network=deepcopy(STARTER.network), card=card)
        faded.network.taught_strength /= 3
        faded.save(local_model("faded"))
        if interrupted:
            raise KeyboardInterrupt
        return faded

    with suppress(KeyboardInterrupt):
        assert "far more than these matches support" in steps.update_from_files(FILE[:100], {}, [], train).reason
    assert local_model("faded").exists() and advisor().run_id == "starter"


def test_a_refusal_names_its_true_cause():
    no_worse = replace(STARTER, card=replace(STARTER.card, worse_than_constant=["5v5"]))
    report = steps.update_from_files(FILE[:100], {}, [], lambda words: no_worse)
    assert report.losses.after == report.losses.before and "loses to a constant forecast" in report.reason


def test_one_date_in_the_future_begins_no_patch_and_makes_no_later_match_old():
    starts = FILE["start_time"][:300].clone().scatter(150, FIRST_DAY)
    api.ingest(FILE[:300].with_columns(starts), "misdated")
    run = api.train(recipe="quick", snapshot="misdated", history="starter", refit=True, **BRIEF)
    card = run.model.card
    assert card.patches == STARTER.card.patches and list(card.retention) == ["starter"]
    assert card.retention["starter"]["strength"] > 0.9
    pin_model(local_model(run.id))
    report = api.update(FILE[280:320])
    assert (report.new_matches, report.already_seen, report.from_older_patches) == (20, 20, 0)


def test_update_has_the_options_that_it_recommends_and_leaves_snapshots_alone(home, dota_draft):
    api.ingest(FILE[:60], "update-incoming")
    text = FILE[:20].with_columns(pl.col("^.*_team$").cast(pl.List(pl.String)).list.join(" "))
    text.with_columns(game_mode=23, start_time=pl.lit("01/08/2026")).write_csv(file := home / "turbo.csv")
    with pytest.raises(UserError, match="--dates day-first"):
        dota_draft("update", file)
    with pytest.raises(UserError, match="--modes all"):
        dota_draft("update", file, "--dates", "day-first")
    assert "20 new" in dota_draft("update", file, "--dates", "day-first", "--modes", "all")
    assert snapshot_names() == ["update-incoming"]


def test_the_summary_says_that_a_history_was_dropped():
    kept = {"related": 0.01, "strength": 0.0, "synergy": 0.0, "counter": 0.0}
    assert "Carried over from starter: nothing" in str(Update("starter", None, retention={"starter": kept}))


@pytest.mark.parametrize(
    ("after", "said"), [(0.683, "is clearly better"), (0.686, "is not clearly"), (0.697, "is clearly worse")]
)
def test_the_summary_says_in_words_whether_the_new_model_is_better(after, said):
    assert said in str(Update("starter", None, losses=Losses(1000, 0.69, after, standard_error=0.002, departure=0)))


@pytest.mark.parametrize("after", [0.6, 0.8])
def test_ten_matches_give_no_verdict_either_way(after):
    said = str(Update("starter", None, losses=Losses(10, 0.69, after, standard_error=0.002, departure=0)))
    assert "too few to say" in said and "clear" not in said


def test_a_rare_hero_is_listed_in_the_pool_but_not_among_the_movers():
    games = STARTER.hero_games.copy()
    games[AXE] = 1
    rarely_axe = SimpleNamespace(hero_games=games, score=lambda boards, _: 9.0 * (boards[:, :5] == AXE).any(1))
    rose, _, pool = movers(STARTER, rarely_axe, MATCHES[:3], {AXE, 999})
    assert [move.id for move in pool] == [AXE] and pool[0].after > rose[0].after
    assert AXE not in [move.id for move in rose]


def test_mistakes_are_named(home):
    with pytest.raises(UserError, match="chooses history itself"):
        api.update(WORLD, history="starter")
    (home / "data").mkdir()
    with FileLock(home / "data" / ".update.lock"), pytest.raises(UserError, match="Another update"):
        api.update(WORLD)
