import re
from functools import partial

import numpy as np
import optuna
import pytest
from cells import cell_of, mlflow_runs

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.evaluation.measurements import Measurement
from dota_draft.runs.workers import spread
from dota_draft.runs.workers.jobs import Crashed
from dota_draft.store.record import DESCRIPTION_TAG
from dota_draft.studies.loading import load_study
from dota_draft.studies.report.contents import summary_of
from dota_draft.studies.report.printing import print_summary
from dota_draft.studies.report.storing import describe_in_store
from dota_draft.studies.search.pruning import STORAGE_VARIABLE, open_study, storage_url
from dota_draft.studies.search.running import sweep

RATES = "{settings: {arch: linear, epochs: 2}, startup: 2, space: {lr: {low: 1e-3, high: 1e-1, log: true}}}"


def test_trials_are_child_runs_and_weak_ones_are_pruned(schedule, store):
    results = load_study(schedule)
    runs = {run.info.run_id: run for run in mlflow_runs(store, f"tags.mlflow.parentRunId = '{schedule}'")}
    assert len(runs) == 7 and set(results.trials["state"]) == {"complete", "pruned"}
    for trial in results.record.trials:
        run = runs[trial.run_id]
        assert run.info.status == {"complete": "FINISHED", "pruned": "KILLED"}[trial.state]
        assert trial.value == pytest.approx(run.data.metrics.get("val/log_loss/uniform"))
        assert (float(run.data.params["lr"]), run.data.tags["chosen_on"]) == (trial.params["lr"], "validation")
    assert "5 were random start-up trials, and TPE chose 2" in " ".join(summary_of(results).answer)
    assert "CHOSEN ON VALIDATION" in summary_of(results).cautions[0]


def test_importance_finds_the_one_setting_that_the_objective_follows(schedule):
    search, random = load_study(schedule), np.random.default_rng(0)
    first, search.record.trials = search.winner, []
    for number in range(30):
        params = {}
        for key, values in search.definition.space.items():
            is_choice = isinstance(values, list)
            params[key] = values[random.integers(len(values))] if is_choice else random.uniform(values.low, values.high)
        value = 0.68 + params["warmup"] + random.normal(0, 0.01)
        search.record.trials.append(first.model_copy(update={"number": number, "params": params, "value": value}))
    assert search.importance.filter("stands_out")["key"].to_list() == ["warmup"]
    assert search.importance.sort("importance")["key"][-1] == "warmup"


def test_the_recipe_is_the_winner(schedule, small, store):
    results = load_study(schedule)
    winner = results.record.winner
    assert winner.value == results.trials["value"].min()
    assert cell_of("recipe=schedule", *small).key == store.client.get_run(winner.run_id).data.tags["key"]


def test_a_resumed_search_equals_an_unbroken_one(define, small, store, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    sweep(define("resumed", RATES), [*small, "trials=1"])
    # Trial 1 is interrupted in its run, and trial 2 between its run's end and Optuna's hearing of it.
    for owner, method, trials in ((Measurement, "take", 2), (optuna.Study, "tell", 3)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, method, interrupt)
            sweep("resumed", [*small, f"trials={trials}"])
        assert not load_study("resumed").finished
        parent = sweep("resumed", [*small, f"trials={trials}"])
    assert sweep("resumed", [*small, "trials=3"]) == parent
    resumed, unbroken = (load_study(p).trials for p in (parent, sweep("resumed", [*small, "trials=3", "name=whole"])))
    assert (
        resumed["lr"].n_unique()
        == len(resumed)
        == len(mlflow_runs(store, f"tags.mlflow.parentRunId = '{parent}'"))
        == 3
    )
    assert resumed.drop("seconds").equals(unbroken.drop("seconds"))


def test_a_trial_interrupted_between_two_of_its_values_draws_the_same_ones(define, small, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    space = "{decay: [cosine], lr: {low: 1e-3, high: 1e-1}, batch_size: {low: 200, high: 900}}"
    define("halves", f"{{settings: {{arch: linear, epochs: 1}}, startup: 1, space: {space}}}")
    words = [word for word in small if not word.startswith("batch_size")]
    for trials in (1, 2):  # a random trial, then one of TPE's
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(optuna.Trial, "suggest_int", interrupt)
            sweep("halves", [*words, f"trials={trials}"])
        parent = sweep("halves", [*words, f"trials={trials}"])
    unbroken = sweep("halves", [*words, "trials=2", "name=unhalved"])
    assert load_study(parent).trials["lr", "batch_size"].equals(load_study(unbroken).trials["lr", "batch_size"])


def test_a_search_is_not_restarted_in_another_storage(define, small, home, monkeypatch):
    parent = sweep(define("moved", RATES), [*small, "trials=1"])
    monkeypatch.setenv(STORAGE_VARIABLE, f"sqlite:///{home / 'other.db'}")
    with pytest.raises(UserError, match="not in the storage"):
        sweep("moved", [*small, "trials=2"])
    assert len(load_study(parent).trials) == 1


def test_a_worker_that_cannot_start_uses_up_no_trial(define, small, monkeypatch):
    words = [define("stranded", RATES), [*small, "seed=6", "trials=1"]]
    with monkeypatch.context() as patch, pytest.raises(UserError, match="could not start"):
        patch.setattr(spread, "attempt", lambda *_: Crashed("No such package"))
        sweep(*words)
    assert load_study(sweep(*words)).trials["state"].to_list() == ["complete"]


def test_a_winners_later_runs_say_how_it_was_chosen(schedule, small, store):
    assert api.train("recipe=schedule", "seed=9", *small).tags["chosen_on"] == "validation"


def test_the_time_budget_spans_commands(define, small):
    words = [define("timed", RATES), [*small, "seed=5", "minutes=0.00001"]]
    assert [len(load_study(sweep(*words)).trials) for _ in range(2)] == [1, 1]


def test_a_collapsed_trial_is_pruned(define, small):
    with pytest.raises(UserError, match=r"None of the 1 trials finished.*collapsed"):
        sweep(define("frozen", "{settings: {arch: linear, epochs: 1}, trials: 1, space: {lr: [0]}}"), small)
    assert load_study("frozen").trials["state"].to_list() == ["pruned"]


def test_a_storage_password_is_never_shown(define, small, store, monkeypatch):
    monkeypatch.setenv(STORAGE_VARIABLE, "nosuchdriver://me:it's hunter2@/trials")
    with pytest.raises(UserError, match="Optuna's storage") as error:
        sweep(define("secret", RATES), small)
    (parent,) = mlflow_runs(store, "tags.study = 'secret'")
    assert "hunter2" not in f"{error.value} {parent.data.tags}"


@pytest.mark.parametrize(
    ("space", "word", "message"),
    [
        ("lr: [0.1]", "name=reference", "recipe=reference, which already exists"),
        ("lr: [0.1]", "lr=0.2", "fixes every key"),
        ("lr: {low: 0, high: 1, log: true}", "trials=1", "start above 0"),
        ("warmup: {low: 0, high: 2.0}", "trials=1", "warmup=2.0 must be"),
        ("seed: [1, 2]", "trials=1", "cannot choose seed"),
    ],
)
def test_mistakes_are_named_before_any_trial(space, word, message, define, small):
    with pytest.raises(UserError, match=re.escape(message)):
        sweep(define("unsound", f"space: {{{space}}}"), [*small, word])


def test_a_winner_is_confirmed_against_the_untuned_arm_on_fresh_seeds(schedule, store):
    winner, study = load_study(schedule).winner, api.confirm("schedule", seeds=1)
    tuned, untuned = (study.first(arm).run.params for arm in ("winner", "untuned"))
    assert tuned == store.client.get_run(winner.run_id).data.params | {"seed": "1"}
    assert {key for key in tuned if tuned[key] != untuned[key]} <= winner.params.keys() and tuned != untuned
    assert study.arms["winner"].tuned and study.record.command == f"dota-draft confirm {schedule[:8]} seeds=1"


def test_a_printed_command_names_a_search_until_a_later_one_takes_its_name(small, capsys):
    search = {"name": "twice", "trials": 1, "space": {"lr": [0.01, 0.02]}}
    first, later = (api.sweep(search, *small, arch="linear", epochs=epochs) for epochs in (1, 2))
    for study, called in ((first, first.parent_id[:8]), (later, "twice")):
        print_summary(study)
        assert f"dota-draft confirm {called}\n" in capsys.readouterr().out


def test_a_searchs_report_links_to_its_confirmation(schedule, store, monkeypatch):
    monkeypatch.setattr("dota_draft.studies.report.page.sections_of", lambda study: [])
    page = api.report(load_study(schedule))
    study = api.confirm("schedule", seeds=1)
    confirming = api.report(study, quick=True)
    text = page.read_text(encoding="utf-8")
    assert (page.parent / re.search(r'<a href="([^#"]+)"', text)[1]).resolve() == confirming
    assert "beat the untuned arm? No, not on this evidence" in text
    assert f"runs/{study.parent_id})" in store.run(schedule).description
    with pytest.raises(UserError, match=f"dota-draft report {study.parent_id[:8]} split=test"):
        load_study(schedule, "split=test")


def test_trials_that_follow_a_teacher_report_every_tenth_of_the_epochs_that_they_train(small):
    """Made-up line-ups lengthen an epoch, so `enough_steps` ends the schedule after 3 of the 30."""
    settings = {"recipe": "quick", "min_lineups": 6000, "batch_size": 2000, "enough_steps": 9}
    results = api.sweep({"name": "taught", "settings": settings, "space": {"lr": [0.001]}}, *small, trials=1)
    (trial,) = open_study(storage_url(), f"taught-{results.parent_id}").trials
    assert sorted(trial.intermediate_values) == list(range(1, 11))
    assert len(set(trial.intermediate_values.values())) == 3


def test_what_a_user_typed_in_mlflow_survives(schedule, store):
    results = api.load_study(schedule)
    pruned = results.trials.filter(state="pruned")["run_id"][0]
    describe_in_store(results)
    for run_id in (schedule, pruned):
        own = store.client.get_run(run_id).data.tags[DESCRIPTION_TAG]
        store.client.set_tag(run_id, DESCRIPTION_TAG, f"Ask Ann.\n\n{own}\n\n- first\n\n- second")
    store.client.update_run(pruned, name="the odd one (pruned)")
    results.definition.question = "A new question?"
    for _ in range(2):
        describe_in_store(results)
    for run_id, own in ((schedule, "A new question?"), (pruned, "Pruned on purpose")):
        text = store.client.get_run(run_id).data.tags[DESCRIPTION_TAG]
        assert text.count(own) == text.count("Ask Ann.") == 1 and text.endswith("- first\n\n- second")
    assert store.client.get_run(pruned).info.run_name == "the odd one (pruned)"
    describe_in_store(api.load_study(schedule))
    assert "A new question?" not in store.client.get_run(schedule).data.tags[DESCRIPTION_TAG]


def test_an_exported_search_keeps_its_curves_whole(schedule, store, tmp_path):
    def curves(results):
        history = partial(store.client.get_metric_history, results.winner.run_id)
        names = store.client.get_run(results.winner.run_id).data.metrics
        return {name: [(point.step, point.value) for point in history(name)] for name in names}

    imported = api.import_study(api.export_study(schedule, tmp_path), "theirs")
    assert curves(imported) == curves(api.load_study(schedule))
    assert len(curves(imported)["curve/log_loss/objective"]) == 4 and imported.source.startswith("200 SIMULATED")
