"""Runs through the real commands, in one shared store: making a store takes seconds."""

import shlex
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from cells import cell_of, mlflow_runs
from mlflow.exceptions import MlflowException
from small_roster import small_matches

from dota_draft import api
from dota_draft.data.simulator import Simulation
from dota_draft.data.snapshot import write_snapshot
from dota_draft.errors import UserError, redact
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.home import options
from dota_draft.models.saved import load_model
from dota_draft.runs.cell import new_network
from dota_draft.runs.compose import compose
from dota_draft.runs.stages import Job, run_job
from dota_draft.store import lifecycle as runs
from dota_draft.store.client import open_store
from dota_draft.store.finding import find_model
from dota_draft.store.paths import local_model
from dota_draft.training import fit

pytestmark = pytest.mark.usefixtures("few_heroes")
MATCHES = small_matches(4000)
LINEAR = ["arch=linear", "epochs=2", "snapshot=early"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("100% runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOTA_DRAFT_HOME", str(folder))
        new_hero = MATCHES.heroes.copy()
        new_hero[::5, 9] = 230
        undated = replace(MATCHES, match_id=0 * MATCHES.match_id)
        for name, matches in {
            "early": MATCHES[:2000],
            "7.40": MATCHES[2000:],
            "inside": MATCHES[:1000],
            "new-hero": replace(MATCHES, heroes=new_hero)[2000:],
            "undated-same": undated[:2000],
            "undated-other": undated[2000:],
        }.items():
            write_snapshot(name, matches, "Ranked All Pick", {})
    return folder


@pytest.fixture(autouse=True)
def store(home, folder, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(folder))
    return open_store()


@pytest.fixture
def linear():
    return api.train(*LINEAR)


def losses(metrics):
    return {name: value for name, value in metrics.items() if "log_loss" in name}


def test_a_run_holds_curves_results_provenance_and_its_model(store, linear):
    data = store.client.get_run(linear.id).data
    assert linear.name == "linear-uniform epochs=2 seed=0 @early"
    for curve in ("train/log_loss", "train/matches_per_s", "curve/log_loss/own_mask", "curve/log_loss/1v1"):
        assert [point.step for point in store.client.get_metric_history(linear.id, curve)] == [1, 2]
    assert {f"val/log_loss/{r}v{d}" for r in range(6) for d in range(6)} < set(data.metrics)
    assert {"val/log_loss/trace", "val/auc/5v5", "val/brier/3v2", "advice/val/enemy/contexts"} < set(data.metrics)
    assert (data.params["arch"], data.params["mask"], data.params["lr"]) == ("linear", "uniform", "0.01")
    assert {"snapshot_hash", "code_version", "version.torch", "device", "command"} < set(data.tags)
    stored = {artifact.path for artifact in store.client.list_artifacts(linear.id)}
    assert stored >= {"config.yaml", "model.safetensors", "model.json", "val"}
    local_model(linear.id).unlink()  # so that it comes from the store
    assert load_model(find_model(linear.id[:10])).card.val_log_loss["5v5"] == data.metrics["val/log_loss/5v5"]


def test_the_stored_command_repeats_the_run_exactly(store, linear, dota_draft):
    output = dota_draft(*shlex.split(store.client.get_run(linear.id).data.tags["command"])[1:], "retrain=true")
    again = mlflow_runs(store)[0]
    assert output.startswith("Snapshot early (2,000 matches")
    assert again.info.run_id != linear.id
    assert losses(again.data.metrics) == losses(linear.metrics)
    assert not any(name.startswith("test/") for name in again.data.metrics)


def test_a_multirun_lands_in_one_store_survives_a_failure_and_repeats_nothing(store, dota_draft):
    grid = ["train", "-m", "arch=linear", "lr=0,0.02", "snapshot=7.40", "epochs=1"]
    for _ in range(2):
        with pytest.raises(UserError, match=r"1 of 2 runs failed:\n  linear-uniform lr=0 .*collapsed"):
            dota_draft(*grid)
    failed, finished = sorted(mlflow_runs(store, "params.snapshot = '7.40'"), key=lambda run: run.info.status)
    assert (failed.info.status, finished.info.status) == ("FAILED", "FINISHED")
    assert "collapsed" in failed.data.tags["reason"]
    with pytest.raises(UserError, match="is FAILED"):
        find_model(failed.info.run_id)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("arch=transfomer", "Did you mean 'transformer'"),
        ("-m mask=uniform,nope", "Choose from: alternating, complete, .*trace, uniform"),
        ("epocs=3", "Did you mean 'epochs'"),
        ("+epocs=3", "Unknown key 'epocs'"),
        ("epochs=many", "epochs=many"),
        ("-m snapshot=early,erly", "Did you mean 'early'"),
        ("arch.norm=mid", "input, post, pre"),
        ("arch=set,linear", "use train -m"),
        ("init_from=12e4x", "'12e4x' is not a run"),
        ("device=0,1", "workers=N"),
        ("devices=2", "workers=N"),
        ("4", "key=value"),
        ("arch=linear arch.l2=-5", "arch.l2=-5 must"),
        ("arch=hybrid arch.l2=.nan", "arch.l2=.nan must"),
        ("arch.width=100000", "too large"),
        ("arch=set arch.width=30000", "too large"),
        ("snapshot=early simulation.seed=4", "simulation.seed=4 has no effect"),
        ("snapshot=early warm_start=true", "needs target=teacher"),
        ("snapshot=early train_since=48h", "need dates"),
        ("snapshot=early train_fraction=0.001", "Only 2 matches"),
        ("snapshot=early train_fraction=0.000001", "leaves none of"),
        ("snapshot=early folds=5", "fold=0 to fold=4"),
        ("snapshot=early eval_snapshot=inside", "may have trained on"),
        ("retrain=twice", "true or false"),
        ("~lr", "needs the setting lr"),
    ],
)
def test_a_mistake_is_named_before_any_run_exists(store, dota_draft, words, message):
    before = len(mlflow_runs(store))
    with pytest.raises(UserError, match=message):
        dota_draft("train", *words.split())
    assert len(mlflow_runs(store)) == before


def test_every_shipped_option_composes_and_defaults_agree():
    for group in ("arch", "mask", "target", "recipe"):
        for option in options(group):
            assert cell_of(f"{group}={option}", "simulation.matches=6000").config.choices[group] == option
    assert (compose([]).simulation, compose([]).diagnostics) == (Simulation(), Diagnostics())
    assert (compose(["recipe=best"]).choices["arch"], compose(["recipe=best", "arch=set"]).choices["arch"]) == (
        "hybrid",
        "set",
    )


def test_a_cell_is_keyed_by_what_decides_its_numbers():
    def key(*extra):
        return cell_of(*[*LINEAR, *extra]).key

    assert key() == key("lr=0.01")
    assert len({key(), key("seed=1"), key("snapshot=inside"), key("mask=trace"), key("arch.l2=3")}) == 5


def test_evaluate_repeats_the_runs_figures_and_records_a_test_reading(store, dota_draft):
    run = api.train(*[*LINEAR, "seed=5"])
    assert f"{run.metrics['val/log_loss/5v5']:.4f}" in dota_draft("evaluate", run.id[:8])
    assert store.client.get_run(run.id).data.tags["test_split_read"] == "no"
    dota_draft("evaluate", run.id, "--split", "test")
    dota_draft("evaluate", str(local_model(run.id)), "--snapshot", "7.40")
    data = store.client.get_run(run.id).data
    assert data.tags["test_split_read"].startswith("early on ")
    assert {"test/log_loss/5v5", "on/7.40/val/log_loss/5v5"} < set(data.metrics)
    assert data.metrics["val/log_loss/5v5"] == run.metrics["val/log_loss/5v5"]


def test_matches_that_a_model_may_have_seen_are_refused(linear, dota_draft):
    for snapshot in ("inside", "undated-same"):
        with pytest.raises(UserError, match="may have trained on the val matches"):
            dota_draft("evaluate", linear.id, "--snapshot", snapshot)
        with pytest.raises(UserError, match="may have trained"):
            dota_draft("train", "arch=linear", f"snapshot={snapshot}", f"init_from={linear.id}")
    assert "constant forecast" in dota_draft("evaluate", linear.id, "--snapshot", "undated-other")
    with pytest.raises(UserError, match="Hero id 230 is beyond"):
        dota_draft("evaluate", linear.id, "--snapshot", "new-hero")


def test_init_from_enlarges_the_table_and_inherits_the_lineage(linear, dota_draft):
    with pytest.raises(UserError, match="Add: arch=linear"):
        dota_draft("train", "snapshot=new-hero", f"init_from={linear.id}")
    arm = cell_of(*["arch=linear", "epochs=1", "snapshot=new-hero", f"init_from={linear.id[:9]}"])
    assert torch.equal(
        new_network(arm.config, arm.table_size, arm.parent).strength[:201],
        load_model(find_model(linear.id)).network.strength,
    )
    child = api.load_run(run_job(Job(arm)))
    assert load_model(find_model(child.id)).network.strength[230] != 0
    with pytest.raises(UserError, match="from 'early'"):
        dota_draft("evaluate", child.id, "--snapshot", "inside")


def test_a_refit_sees_every_match_and_cannot_be_judged_on_them(store, dota_draft):
    output = dota_draft("train", "recipe=best", "epochs=2", "refit=true", "snapshot=early")
    refit, twin = mlflow_runs(store)[:2]
    assert "cannot be judged" in output and f"{twin.data.metrics['val/log_loss/5v5']:.4f}" in output
    card = load_model(find_model(refit.info.run_id)).card
    assert (card.matches, card.val_log_loss["scored"]) == (2000, twin.data.metrics["val/log_loss/scored"])
    assert not any(name.startswith(("val/", "curve/")) for name in refit.data.metrics)
    with pytest.raises(UserError, match="refitted on every match"):
        dota_draft("evaluate", refit.info.run_id)


def test_an_interrupted_run_carries_on_as_the_same_run(store, monkeypatch):
    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    arm = cell_of(*["arch=set", "epochs=4", "snapshot=early"])

    def stop(epoch, values):
        if epoch == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_job(Job(arm, on_epoch=stop))
    stopped = mlflow_runs(store)[0].info
    resumed, unbroken = (api.load_run(run_job(Job(arm, retrain=True))) for _ in range(2))
    assert (stopped.status, stopped.run_id) == ("KILLED", resumed.id)
    assert unbroken.id != resumed.id
    assert losses(resumed.metrics) == losses(unbroken.metrics)
    assert [point.step for point in store.client.get_metric_history(resumed.id, "train/log_loss")] == [1, 2, 3, 4]
    config = store.client.download_artifacts(resumed.id, "config.yaml", str(store.folder))
    with open(config) as stored:  # noqa: PTH123
        assert yaml.safe_load(stored) == resumed.model.card.config


def test_only_runs_whose_process_is_gone_are_closed(store):
    def running(key, place, age):
        tags = {"key": key, "place": place, "heartbeat": str(time.time() - age)}
        return store.client.create_run(store.experiment_id, tags=tags).info.run_id

    here = store.place
    ids = [running("dead", here, 0), running("asleep", here, 9999), running("a", "far", 0), running("b", "far", 9999)]
    with store.lock("asleep"):
        runs.close_dead_runs(store)
    assert [store.client.get_run(run).info.status for run in ids] == ["KILLED", "RUNNING", "RUNNING", "KILLED"]


def test_metrics_outlast_an_outage(store, monkeypatch):
    monkeypatch.setattr(runs, "FLUSH_SECONDS", 0.01)
    refused = []

    def down(*args, **kwargs):
        refused.append(1)
        raise MlflowException("down")

    with runs.tracked_run(store, "outage", "outage", {}, {}) as run, monkeypatch.context() as outage:
        outage.setattr(store.client, "log_batch", down)
        run.log_metrics({"loss": 0.5}, 1)
        while len(refused) < 2:
            time.sleep(0.01)
    assert np.isclose(store.client.get_run(run.id).data.metrics["loss"], 0.5)


@pytest.mark.parametrize(
    "uri", ["postgresql://me:s3cret@db/x", "https://me:a/s3cret@@db", "mysql://db/x?a=1&password=s3cret"]
)
def test_credentials_are_redacted(uri):
    assert "s3cret" not in redact(f"could not reach '{uri}' today")
    assert "db" in redact(uri)


def test_a_length_that_is_asked_for_outranks_the_recipes():
    assert compose(["recipe=best"]).epochs_for(steps_per_epoch=400) == 2
    for word in ("epochs=48", "++epochs=48"):
        assert compose(["recipe=best", word]).epochs_for(steps_per_epoch=1000) == 48


def test_a_runs_name_holds_the_settings_of_its_architecture():
    words = ["arch=set", "arch.width=8", "simulation.seed=2", "snapshot=early"]
    assert compose(words).run_name == "set-uniform arch.width=8 seed=0 @early"
