"""What MLflow's UI is given to show a study by."""

import pytest

from dota_draft import api
from dota_draft.store.links import member_tag
from dota_draft.studies.report.storing import describe_in_store
from dota_draft.studies.search import running


def test_the_gain_over_the_constant_sorts_first(demo, store):
    run = api.load_study(demo).first("set uniform").run
    metrics = {name: value for name, value in run.metrics.items() if not name.startswith("later/")}
    first = sorted(metrics)[:6]
    assert all(name.startswith("advantage/") for name in first)
    gain = metrics["val/log_loss/constant"] - metrics["val/log_loss/scored"]
    assert metrics["advantage/scored"] == pytest.approx(1000 * gain)
    losses, gains = (store.curve(run.id, name) for name in ("curve/log_loss/5v5", "advantage/curve/5v5"))
    constants = [loss + gain / 1000 for (_, loss), (_, gain) in zip(losses, gains, strict=True)]
    assert constants == pytest.approx([metrics["val/log_loss/constant"]] * 3)  # the sample is all 200 matches


def test_an_arms_seeds_share_a_colour_that_no_other_arm_has(demo, store):
    describe_in_store(study := api.load_study(demo))
    runs = study.scores.select("arm", "run_id").unique().rows()
    pairs = {(arm, store.run(run_id).tags["mlflow.runColor"]) for arm, run_id in runs}
    assert len(runs) > len(pairs) == len(study.arms) == len({colour for _, colour in pairs})


def test_a_reused_run_goes_by_its_latest_arm_unless_it_was_renamed(small, store):
    def run_as(arm):
        study = api.ablate(
            {"name": f"as_{arm}", "seeds": 1, "arms": {arm: {"lr": 0.0123}}}, *small, arch="linear", epochs=1
        )
        return study.parent_id, store.run(study.all_runs[0].id)

    (first_id, first), (_, second) = run_as("one"), run_as("two")
    assert first.id == second.id and first.name.startswith("one: linear-") and second.name.startswith("two: linear-")
    assert (second.arm, second.tags[member_tag(first_id)]) == ("two", "one")
    store.client.update_run(first.id, name="mine")
    assert run_as("one")[1].name == "mine"
    api.delete("as_one")
    assert not any(first_id[:8] in tag for tag in store.experiment_tags())


def test_a_running_search_shows_its_progress(small, store, monkeypatch):
    seen, run_jobs = [], running.run_jobs

    def watched(jobs, engine, tell):
        def look(result):
            tell(result)
            (parent,) = store.runs("RUNNING", study="watched", kind="search")
            seen.append((parent.metrics["trials/complete"], len(store.curve(parent.id, "objective/by_trial"))))

        run_jobs(jobs, engine, look)

    monkeypatch.setattr(running, "run_jobs", watched)
    definition = {"name": "watched", "space": {"lr": {"low": 0.01, "high": 0.1}}, "trials": 2}
    search = api.sweep(definition, *small, arch="linear", epochs=1)
    assert seen == [(1, 1), (2, 2)]
    assert [store.run(run_id).name[:8] for run_id in search.trials["run_id"]] == ["trial 00", "trial 01"]
