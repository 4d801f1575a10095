"""Runs on other processes, on Ray and through Hydra's launchers give the numbers of runs made in the command itself."""

import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from cells import cell_of, mlflow_runs

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.models.saved import load_model
from dota_draft.runs.stages import Job, run_job
from dota_draft.store.client import open_store
from dota_draft.store.finding import local_models
from dota_draft.store.paths import local_model

pytestmark = pytest.mark.cluster
SMALL = ["snapshot=simulated", "simulation.matches=2000", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]
STUDY = ["seeds=2", "epochs=6", "batch_size=256", *SMALL]
SEARCH = """
settings: {arch: linear, epochs: 10, batch_size: 256}
space: {lr: {low: 0.0001, high: 3.0, log: true}}
"""
COMMAND = [sys.executable, "-m", "dota_draft.cli"]


def furnish(home, fuse):
    for name, text in {
        "conf/arch/fragile.yaml": f"{{_target_: fragile.Fragile, folder: '{fuse.parent}'}}",
        "experiments/pair.yaml": "grid: {arch: [fragile, linear]}",
        "experiments/rates.yaml": SEARCH,
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    shutil.copy(Path(__file__).with_name("fragile.py"), home)
    sys.modules.pop("fragile", None)
    sys.path.insert(0, str(home))  # before this folder, which pytest has put there


def numbers(runs):
    """By cell. Each has one run, which finished."""
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert len({run.data.tags["key"] for run in runs}) == len(runs)
    timings = ("train/seconds", "train/matches_per_s", "scoring/boards_per_s")
    return {run.data.tags["key"]: {k: v for k, v in run.data.metrics.items() if k not in timings} for run in runs}


def children(parent):
    return mlflow_runs(open_store(), f"tags.mlflow.parentRunId = '{parent}'")


def unbroken_study(home, fuse, monkeypatch):
    furnish(home, fuse)
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(home))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return numbers(children(api.ablate("pair", *STUDY).parent_id))


def check_search(words):
    search = api.sweep("rates", *SMALL, *words, trials=12, startup=12)
    trials, parent = search.trials, search.parent_id
    assert trials["number"].to_list() == list(range(12)) and set(trials["state"]) == {"complete", "pruned"}
    statuses = {run.info.run_id: run.info.status for run in children(parent)}
    ending = {"complete": "FINISHED", "pruned": "KILLED"}
    assert statuses == {run: ending[state] for run, state in trials.select("run_id", "state").rows()}


def check_rounds(words):
    """At two seeds the gap is still open, so the same workers must serve a second round."""
    arms = {"slow": {"lr": 0.0021}, "fast": {"lr": 3}}
    study = api.ablate({"arms": arms, "measures": "5v5"}, *SMALL, *words, arch="linear", epochs=1, seeds="auto")
    assert study.record.stopped == "decided" and len(numbers(children(study.parent_id))) == len(study.record.cells) > 4


def test_processes_outlive_a_killed_worker_and_give_the_same_numbers(home, monkeypatch):
    furnish(home, fuse := home / "fuse")
    runs = children(api.ablate("pair", *[*STUDY, "workers=2"]).parent_id)
    assert fuse.exists() and len(runs) == 4
    assert not any("workers" in run.data.tags["command"] + run.info.run_name for run in runs)
    check_search(["workers=2"])
    check_rounds(["workers=2"])
    assert numbers(runs) == unbroken_study(home / "alone", fuse, monkeypatch)


def test_a_study_on_ray_outlives_a_killed_worker_and_gives_the_same_numbers(remote, ray_cluster, home, monkeypatch):
    furnish(remote, fuse := home / "fuse")
    runs = children(api.ablate("pair", *[*STUDY, f"ray={ray_cluster}"]).parent_id)
    assert "/node" in fuse.read_text() and len(runs) == 4
    assert {local_model(run.info.run_id) for run in runs} <= set(local_models())
    assert len(list(remote.parent.glob("node*/.cache/dota-draft/mlruns"))) == 2  # both nodes worked
    check_rounds([f"ray={ray_cluster}"])
    assert numbers(runs) == unbroken_study(home, fuse, monkeypatch)


def test_a_search_on_ray_prunes_through_postgresql(remote, ray_cluster, home):
    furnish(remote, home / "fuse")
    check_search([f"ray={ray_cluster}"])


def test_a_multirun_on_ray_carries_init_from_and_a_refit(remote, ray_cluster):
    words = ["arch=linear", "epochs=2", *SMALL]
    parent = api.train(*words).id
    exported = shutil.copy(local_model(parent), remote / "exported.safetensors")
    api.train_grid(*words, init_from=exported, seed=[7, 8], refit=True, ray=ray_cluster)
    refits = mlflow_runs(open_store(), "params.refit = 'True'")
    assert [len(load_model(local_model(run.info.run_id)).card.lineage) for run in refits] == [2, 2]


def test_an_outage_of_the_server_costs_no_training(remote, mlflow_server):
    epochs, restart = [], threading.Timer(3, mlflow_server.start)

    def on_epoch(epoch, values):
        epochs.append(epoch)
        if epoch == 2:
            mlflow_server.kill()
            restart.start()

    result = api.load_run(run_job(Job(cell_of("arch=linear", "epochs=5", *SMALL), on_epoch=on_epoch)))
    restart.join()
    curve = open_store().client.get_metric_history(result.id, "train/log_loss")
    assert sorted(point.step for point in curve) == epochs == [1, 2, 3, 4, 5] and "val/log_loss/5v5" in result.metrics


def test_no_password_reaches_a_log_config_or_report(remote, ray_cluster, mlflow_server, password, home, monkeypatch):
    furnish(remote, home / "fuse")
    words = ["sweep", "rates", "name=secret", "trials=2", *SMALL, f"ray={ray_cluster}"]
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    stored = str([(run.info, run.data) for run in mlflow_runs(open_store())])
    assert password not in done.stdout + done.stderr + stored
    folders = [remote, *(remote.parent / name for name in ("artifacts", "node0", "node1", "ray"))]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert any(path.suffix == ".html" for path in files)
    assert [path for path in files if password.encode() in path.read_bytes()] == []

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://dota:{password}@127.0.0.1:1")  # no port in this namespace
    with pytest.raises(UserError, match=r"store at http://\*\*\*@127.0.0.1:1 failed") as failure:
        open_store()
    assert password not in str(failure.value)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_close_their_runs_and_end_with_their_command(how, wait_until):
    store, endless = open_store(), ["arch=linear", "epochs=1000000", "warmup=0"]
    words = ["train", "-m", *endless, "seed=0,1", "workers=2", *SMALL]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as command:
        try:
            wait_until(lambda: list(store.folder.glob("checkpoints/*.ckpt")) or command.poll() is not None)
            assert command.poll() is None, command.stderr.read()
            workers = psutil.Process(command.pid).children(recursive=True)
        finally:
            command.send_signal(how)
        try:
            errors = command.communicate(timeout=60)[1]  # the pipe closes when the last worker ends
        finally:
            command.kill()
    wait_until(lambda: all(not worker.is_running() or worker.status() == "zombie" for worker in workers))
    assert command.returncode == (130 if how == signal.SIGINT else -9) and "Traceback" not in errors, errors
    assert {run.info.status for run in mlflow_runs(store)} == {"KILLED"}


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_hydras_launchers_find_the_users_code_and_report_a_failure(launcher, home):
    furnish(home, fuse := home / "fuse")
    fuse.touch()
    words = ["arch=fragile", "epochs=2", *SMALL]
    grid = ["train", "-m", *words, "lr=0.01,1e30", *f"hydra/launcher={launcher}".split()]
    done = subprocess.run([*COMMAND, *grid], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "1 of 2 runs failed" in done.stderr and "Try a lower lr" in done.stderr.splitlines()[-1]
    launched = numbers(mlflow_runs(open_store(), "attributes.status = 'FINISHED'"))
    here = api.train(*words, lr=0.01, retrain=True)
    assert launched == numbers([open_store().client.get_run(here.id)])
