"""`report STUDY split=test`, on simulated matches that no other test's study is judged on."""

import json

import numpy as np
import pytest

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.studies.report import page
from dota_draft.studies.report.contents import summary_of

ARMS = {"slow": {"lr": 0.001}, "fast": {"lr": 0.05}}


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(page, "sections_of", lambda study: [])


def study_on(matches, name, *words, seeds=1):
    definition = {"name": name, "arms": ARMS, "seeds": seeds, "measures": ["5v5"]}
    return api.ablate(definition, f"simulation.matches={matches}", *words, arch="linear", epochs=1)


def logged(run, folder=""):
    return api.load_run(run.id).metrics[f"{folder}test/log_loss/5v5"]


def test_a_study_is_judged_once_more_and_every_reading_is_counted(store, home, dota_draft):
    study = study_on(1010, "final", seeds=2)
    own_page, runs = api.report(study, quick=True).read_bytes(), len(api.runs())
    assert {run.test_split_read for run in study.all_runs} == {"no"}

    told = json.loads(dota_draft("report", "final", "split=test", "--json"))
    assert "the test split of" in told["source"] and told["test_split_readings"] == 1 and len(api.runs()) == runs
    loss = {(arm, seed): logged(each.run) for arm, seed, each in study.each_replicate()}
    (effect,) = told["effects"]
    first, second = effect["contrast"].split(" − ")
    assert effect["contrast"] == study.effects["contrast"].item()
    assert effect["by_seed"] == pytest.approx([loss[first, seed] - loss[second, seed] for seed in (0, 1)])
    assert "has been read once" in (home / "reports/final/test/report.html").read_text(encoding="utf-8")
    assert (home / "reports/final/report.html").read_bytes() == store.read(study.parent_id, "report.html") == own_page
    parent = store.run(study.parent_id)
    assert "split=test" in parent.test_split_read and "artifacts/test/report.html" in parent.description
    assert "the validation split" in parent.description and b"test split" in store.read(parent, "test/report.html")

    assert api.load_study("final", split="test").test_readings == (1, 0), "the same report shows nothing new"
    assert api.load_study("final", split="test", measures="auc").test_readings == (2, 0)
    assert all(store.run(run.id).test_split_read.count("by study final") == 1 for run in study.all_runs)
    api.evaluate(study.all_runs[0].id, split="test", measures="brier")
    study_on(1010, "final_again")
    api.delete("final")
    assert "has been read 4 times" in " ".join(summary_of(api.load_study("final_again", split="test")).answer)
    assert not (home / "reports/final").exists()


def test_fold_models_are_averaged_and_each_test_match_counts_once():
    study_on(1020, "folded_final", "folds=2")
    study = api.load_study("folded_final", split="test")
    folds = [logged(run) for run in study.runs_of("fast")]
    assert len(set(folds)) == 2 and study.means["fast", "5v5"] == pytest.approx(np.mean(folds))
    assert study.held_out_matches() == study.first("fast").blocks("5v5").sizes.sum() == 102
    assert "mean of its 2 fold models" in " ".join(summary_of(study).cautions)


def test_a_report_that_fails_counts_only_if_it_left_test_scores():
    study = study_on(1040, "failing_final")
    for measure in ("absent.first", "absent.second"):  # only the first finds a run with no test scores yet
        with pytest.raises(UserError, match="Cannot import"):
            api.load_study("failing_final", split="test", measures=measure)
    assert logged(study.all_runs[0])
    assert api.load_study("failing_final", split="test").test_readings == (2, 0)


def test_under_eval_snapshot_it_is_that_snapshots_test_split():
    other = api.train("snapshot=simulated", "simulation.matches=1030", "simulation.seed=7", arch="linear", epochs=1)
    name = other.params["snapshot"]
    study_on(1010, "final_elsewhere", f"eval_snapshot={name}", "eval_split=trainval")
    study = api.load_study("final_elsewhere", split="test")
    assert study.source.startswith(f"103 SIMULATED matches, the test split of {name}, after training on")
    assert study.means["fast", "5v5"] == pytest.approx(logged(study.first("fast").run, f"on/{name}/"))


def test_what_cannot_be_judged_there_is_refused(demo, schedule, store, monkeypatch):
    with pytest.raises(UserError, match="Did you mean 'test'"):
        api.load_study(demo, split="tests")
    with pytest.raises(UserError, match=r"is a search.*dota-draft (confirm|report)"):
        api.load_study(schedule, split="test")
    monkeypatch.setattr(store, "read_only", True)
    with pytest.raises(UserError, match="read-only"):
        api.load_study(demo, split="test")
    assert {run.test_split_read for run in api.load_study(demo).all_runs} == {"no"}
