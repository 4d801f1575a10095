"""Measures added to a finished study, users' own among them, and the matches that they are taken on."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from small_roster import small_matches

from dota_draft import api
from dota_draft.data.snapshot import snapshots_folder, write_snapshot
from dota_draft.errors import UserError
from dota_draft.runs import stages
from dota_draft.studies import figures
from dota_draft.studies.report import page
from dota_draft.studies.report.contents import summary_of
from dota_draft.studies.search.pruning import open_study, storage_url

PAIR = {"name": "pair", "seeds": 2, "settings": {"arch": "linear", "epochs": 2}, "grid": {"lr": [0.005, 0.02]}}


@pytest.fixture(scope="session")  # as long as the home lasts: a worker can come back to this module
def dated(shared_home):
    """A snapshot of 30 days with durations, and another of the same world after it."""
    count = 3000
    matches = replace(
        small_matches(count),
        start_time=1_785_283_200 + 1296 * np.arange(count),
        duration=np.random.default_rng(0).integers(1200, 3600, count).astype(np.int32),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOTA_DRAFT_HOME", str(shared_home))
        write_snapshot("dated", matches[:2000], "Ranked All Pick", {})
        write_snapshot("after", matches[2000:], "Ranked All Pick", {})
    return ["snapshot=dated", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]


@pytest.fixture(scope="session")
def pair(dated, shared_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOTA_DRAFT_HOME", str(shared_home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return api.ablate(PAIR, *dated).parent_id


@pytest.fixture
def finished(pair, monkeypatch):
    monkeypatch.setattr(stages, "train_network", None)  # from here on, training would fail
    return api.load_study(pair)


def squared_error(scorer, matches):
    logits = scorer(matches.boards("5v5"), matches.brackets)
    return (logits.sigmoid() - torch.from_numpy(matches.radiant_win).float()) ** 2


def hits(scorer, matches, state="5v5"):
    return (matches.chances(scorer, state) > 0.5) == matches.radiant_win


def boldness(scorer, matches):
    """It ignores who won, so trying it shows no direction."""
    return np.where(matches.duration > 2400, abs(matches.chances(scorer) - 0.5), np.nan)


def declared_boldness(scorer, matches):
    return boldness(scorer, matches)


declared_boldness.higher_is_better = True


@pytest.mark.parametrize(
    ("measure", "direction"),
    [
        ("hits", "higher is better"),
        ("hits:state=4v3", "higher is better"),
        ("squared_error", "lower is better"),
        ("hits:higher_is_better=false", "lower is better"),
        ("declared_boldness", "higher is better"),
        ("boldness:higher_is_better=true", "higher is better"),
        ("boldness", "lower is ASSUMED better"),
    ],
)
def test_a_users_measure_ranks_the_arms_the_right_way_and_says_which(finished, measure, direction):
    study = api.load_study("pair", measures=f"{__name__}.{measure}")
    first, second = study.standings["value"]
    assert first > second if direction == "higher is better" else first < second
    summary = summary_of(study)
    assert direction in summary.answer[0]
    assert ("ASSUMED" in " ".join(summary.cautions)) == (measure == "boldness")
    assert ("of the 200 held-out matches" in " ".join(summary.cautions)) == ("boldness" in measure)


def test_a_search_on_a_users_accuracy_picks_the_highest(dated):
    rates = {"name": "hitting", "settings": PAIR["settings"], "space": {"lr": {"low": 0.001, "high": 0.3}}}
    api.sweep(rates, snapshot="dated", trials=1, objective=hits)
    search = api.sweep(rates, snapshot="dated", trials=2, objective=hits)
    assert search.winner.value == search.trials["value"].max() > search.trials["value"].min() > 0
    assert "higher is better" in summary_of(search).answer[0]
    assert search.source == "200 matches, the validation split of dated"


def test_a_finished_study_takes_new_measures_and_keeps_the_old(finished, dated, store):
    run_id = finished.first("lr=0.02").run.id
    before = store.client.get_run(run_id).data.metrics, store.read(run_id, "val/advice.json")
    names = ["replay_gain", "enemy_gain", "enemy_gain:min_games=2", "auc", "real_prefixes", "brier", squared_error]
    study = api.load_study("pair", "diagnostics.min_games=3", measures=names)
    effects = {row["measure"].rpartition(".")[2]: row for row in study.effects.rows(named=True)}
    assert len(effects) == len(names) and all(row["low"] < row["value"] < row["high"] for row in effects.values())
    assert effects["squared_error"]["high"] == pytest.approx(effects["brier"]["high"], abs=1e-7)
    old = finished.effect({"lr=0.02": 1, "lr=0.005": -1}, "enemy_gain").value
    assert effects["enemy_gain:min_games=2"]["value"] == old != effects["enemy_gain"]["value"]

    after = store.client.get_run(run_id).data.metrics
    assert before[0].items() < after.items() and store.read(run_id, "val/advice.json") == before[1]
    again = api.ablate(PAIR, *dated, "diagnostics.min_games=3", measures=names)
    assert again.effects.equals(study.effects) and store.client.get_run(run_id).data.metrics == after


def test_shipped_measures_equal_the_logged_metrics(finished):
    run = api.load_run(finished.first("lr=0.02").run.id)
    logged = {name: f"val/{name}" for name in ("auc/3v2", "brier/5v5", "accuracy/5v4", "calibration_error/5v5")}
    logged["real_prefixes"] = "val/log_loss/real_prefixes"
    measured = api.evaluate(run, measures=list(logged)).measures
    assert measured["value"].to_list() == pytest.approx([run.metrics[name] for name in logged.values()], abs=1e-6)


def test_an_evaluation_erases_no_earlier_one(finished, store, dota_draft):
    run_id = finished.first("lr=0.005").run.id
    assert "Replay gain" in dota_draft("evaluate", run_id, "--replay")
    replay = store.read(run_id, "val/replay.json")
    printed = dota_draft("evaluate", run_id, "--measures", "auc")
    assert "Replay gain" not in printed and "Judged on 200 matches, the validation split of dated" in printed
    assert "AUC at 5v5 (higher is better)" in printed
    assert store.read(run_id, "val/replay.json") == replay


def test_the_movers_are_those_of_the_enemy_named(finished, dota_draft, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_id = finished.first("lr=0.005").run.id
    for hero in ("36", "necro"):
        assert re.findall("Movers against (.*?),", dota_draft("evaluate", run_id, "--movers", hero)) == ["Necrophos"]
    assert (tmp_path / "movers-36.png").exists()


def test_an_edited_measure_is_taken_again(finished, home, monkeypatch):
    import sys

    def value(source):
        (home / "scores.py").write_text(f"def mine(scorer, matches, scale=1):\n    return {source}\n")
        monkeypatch.delitem(sys.modules, "scores", raising=False)
        return api.load_study("pair", measures="scores.mine:scale=2").leaderboard["scores.mine:scale=2"][0]

    assert value("scale * matches.radiant_win + 100") == pytest.approx(value("scale * matches.radiant_win") + 100)
    (home / "scores.py").unlink()
    monkeypatch.delitem(sys.modules, "scores")
    assert api.load_study("pair", measures="scores.mine:scale=2").leaderboard["scores.mine:scale=2"][0] < 2
    with pytest.raises(UserError, match=r"Cannot import 'scores\.mine'"):
        api.load_study("pair", measures="scores.mine:scale=3")


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (lambda scorer, matches: 0.5, "one value for each of the 200 matches"),
        (lambda scorer, matches: np.full(len(matches), np.inf), "infinite"),
        (lambda scorer: 0, "does not take"),
        ("mine.hits:higher_is_better=up", "Make it true or false"),
        ("auc:state=6v6", "not a state"),
        ("scored:state=1v1", "no setting 'state'"),
        ("enemy_gain:min_games=0", "at least 1"),
    ],
)
def test_a_bad_measure_is_named(finished, measure, message):
    with pytest.raises(UserError, match=message):
        api.load_study("pair", measures=measure)


def test_the_parts_of_a_breakdown_add_up(finished):
    study = api.load_study("pair", measures="5v5", by=["length", "date", "rank"])
    whole = study.gains.filter(arm="lr=0.02", measure="5v5")["value"][0]
    for by in ("length", "date"):
        parts = study.breakdown.filter(arm="lr=0.02", by=by)
        assert len(parts) > 2 and parts["matches"].sum() >= 180 and parts["low"].is_not_null().all()
        if parts["matches"].sum() == 200:
            assert np.average(parts["value"], weights=parts["matches"]) == pytest.approx(whole)
    assert study.breakdown.filter(by="length")["matches"].sum() == 2 * 200
    assert "Legend" in study.breakdown_effects.filter(by="rank")["part"]
    drawn = [bars.lines[0].get_ydata() for bars in figures.breakdown(study, "length").axes[0].containers]
    assert list(drawn[1]) == study.breakdown.filter(arm="lr=0.02", by="length")["value"].to_list()


def test_arms_with_other_training_matches_are_paired(dated):
    arms = {"all": {}, "half": {"train_fraction": 0.5}, "last week": {"train_since": "7d"}}
    study = api.ablate({**PAIR, "name": "less", "seeds": 1, "grid": {}, "arms": arms}, *dated, eval_snapshot="after")
    assert dict(study.leaderboard["arm", "training_matches"].rows()) == {"all": 1600, "half": 800, "last week": 467}
    assert study.snapshot == "after" and len(study.effects) == 3 * 2
    run = api.load_run(study.first("half").run.id)
    assert study.scores.filter(arm="half", measure="5v5")["value"][0] == pytest.approx(
        run.metrics["on/after/val/log_loss/5v5"]
    )
    assert study.source == "100 matches, the validation split of after, after training on dated"
    gaps = figures.learning_curve(study).axes[1].containers[0].lines[0].get_xydata()
    paired = [study.effect({arm: 1, "all": -1}, "scored").value for arm in ("last week", "half")]
    assert gaps == pytest.approx(np.column_stack([[467, 800, 1600], [*paired, 0]]))
    assert set(study.advice_summary["context"]) == {"enemy", "teammate"}
    assert set(api.load_study("less", "diagnostics.min_games=300").advice_summary["context"]) == {"replay"}


def test_arms_that_differ_in_a_condition_are_drawn_by_name_and_not_by_size(dated):
    grid = {"train_where": ["null", "'bracket >= 5'"]}
    study = api.ablate({**PAIR, "name": "ranks", "seeds": 1, "grid": grid}, *dated)
    (section,) = [each for each in page.sections_of(study) if each.title == "Training matches"]
    everything, high = map(study.training_matches, study.arms)
    labels = [label.get_text() for label in section.figures["learning_curve"].axes[0].get_xticklabels()]
    assert high < everything / 1.2
    assert [" ".join(label.split()) for label in labels] == [
        f"no filter n={everything:,}",
        f"where bracket >= 5 n={high:,}",
    ]


def test_arms_with_other_training_matches_count_their_samples_noise(dated):
    arms = {"all": {}, "faster": {"lr": 0.02}, "few": {"train_fraction": 0.05}}
    arms["all, said otherwise"] = {"lr": 0.03, "train_since": "900d", "train_where": "duration >= 0"}
    study = api.ablate({**PAIR, "name": "luck", "seeds": 1, "grid": {}, "arms": arms}, *dated)

    def widening(arm, measure="5v5"):
        gap = study.first(arm).blocks(measure) - study.first("all").blocks(measure)
        return (study.effect({arm: 1, "all": -1}, measure).match_error / gap.standard_error) ** 2

    assert [widening("faster"), widening("all, said otherwise")] == pytest.approx([1, 1])
    assert widening("few", "brier") == pytest.approx(1 + 200 * (1 / 80 + 1 / 1600))
    assert widening("few") > 1 + 200 * (1 / 80 + 1 / 1600)  # and more, since neither has reached its optimum


def test_folds_judge_on_every_match_outside_the_test_split(dated):
    study = api.ablate({**PAIR, "name": "folded", "seeds": 1}, snapshot="dated", folds=3)
    replicates = [study.first(arm) for arm in ("lr=0.02", "lr=0.005")]
    assert [run.params["fold"] for run in replicates[0].runs] == ["0", "1", "2"]
    assert replicates[0].blocks("5v5").sizes.sum() == 1800 and study.source == "1,800 matches, 3 folds of dated"
    assert study.first_fold_source == "600 matches, the first of 3 folds of dated"
    by_fold = [run.metrics["val/log_loss/5v5"] for run in replicates[0].runs]
    assert study.leaderboard.filter(arm="lr=0.02")["5v5"][0] == pytest.approx(np.mean(by_fold))
    differences = replicates[0].blocks("5v5").values - replicates[1].blocks("5v5").values
    plain = stats.t.ppf(0.975, 599) * stats.sem(differences)
    assert study.effects.filter(measure="5v5")["match_margin"][0] == pytest.approx(np.sqrt(2) * plain)
    first_fold = api.evaluate(replicates[0].run.id)
    assert (first_fold.losses.means()["5v5"], first_fold.source) == (by_fold[0], "600 matches, one fold of dated")


def test_matches_are_known_by_their_hash_and_not_by_their_name(capsys):
    def replace_snapshot(name, world):
        shutil.rmtree(snapshots_folder() / name, ignore_errors=True)
        write_snapshot(name, small_matches(1000, seed=world), "", {})

    words, hashes = ["arch=linear", "epochs=1"], []
    replace_snapshot("reused", world=1)
    api.sweep({"name": "on_reused", "space": {"lr": [0.1]}}, *words, snapshot="reused", trials=1)
    for seed in (1, 2):
        replace_snapshot("reused", world=seed)
        hashes.append(api.train(*words, snapshot="reused", seed=seed).tags["snapshot_hash"])
    assert set(api.load_study("runs", snapshot="reused").scores["seed"]) == {2}
    (suggested,) = re.findall(r"For them: (\S+)", capsys.readouterr().err)
    assert set(api.load_study("runs", suggested).scores["seed"]) == {1}
    both = api.load_study("runs", snapshot=["reused", hashes[0][:8]])
    assert both.leaderboard["seeds"].to_list() == [1, 1] and not len(both.effects)
    with pytest.raises(UserError, match="now holds other matches"):
        api.confirm("on_reused")

    replace_snapshot("reused", world=3)
    api.train(*words, snapshot="reused")
    replace_snapshot("renamed", world=2)
    api.train(*words, snapshot="renamed", seed=3)
    assert api.load_study("runs").leaderboard["seeds"].to_list() == [2]
    by_name = api.load_study("runs", snapshot=["reused", "renamed"]).leaderboard
    assert dict(by_name["snapshot", "seeds"].rows()) == {"reused": 1, "renamed": 2}


@pytest.mark.parametrize("objective", ["2v0", "scored", "enemy_gain"])
def test_a_search_over_masks_prunes_on_its_own_objective(objective, dated, store):
    space = {"name": f"by_{objective}", "settings": PAIR["settings"], "space": {"mask": ["complete", "uniform"]}}
    search = api.sweep(space, *dated, trials=1, objective=objective, lr=0.03 + len(objective) / 1000)
    run = api.load_run(search.trials["run_id"][0])
    (trial,) = open_study(storage_url(), f"{space['name']}-{search.parent_id}").trials
    assert "trial" not in api.train(*dated, recipe=space["name"]).tags, "the winner trains as a plain run"
    if objective == "enemy_gain":  # no curve of log loss stands for it
        assert not trial.intermediate_values
    else:  # the curve's sample is all 200 validation matches, though with other heroes hidden
        assert (
            trial.intermediate_values[10]
            == run.metrics["curve/log_loss/objective"]
            != run.metrics["curve/log_loss/5v5"]
        )
        assert trial.intermediate_values[10] == pytest.approx(trial.value, abs=0.01)
