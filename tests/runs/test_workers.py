"""Workers on this machine. Ray, the servers and repeated kills are in tests/cluster."""

import errno
import os
import sqlite3

import psutil
import pytest
import torch
from cells import cell_of, mlflow_runs
from joblib import cpu_count

from dota_draft import api
from dota_draft import launch as launching
from dota_draft.errors import UserError
from dota_draft.evaluation.measurements import Measurement
from dota_draft.named_code import locate
from dota_draft.runs import cell as cells
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.stages import Job, run_job
from dota_draft.runs.workers import jobs
from dota_draft.runs.workers.jobs import attempt, attempt_pickled, pickled
from dota_draft.runs.workers.settings import Workers
from dota_draft.runs.workers.spread import share_cores
from dota_draft.store import database
from dota_draft.store.client import open_store
from dota_draft.store.finding import local_models
from dota_draft.store.lifecycle import Stopped, tidy
from dota_draft.store.paths import local_model
from dota_draft.training import fit

pytestmark = pytest.mark.usefixtures("few_heroes")
TINY = ["arch=linear", "epochs=3", "simulation.matches=1000"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture
def store(home, folder, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(folder))
    return open_store()


def raiser(error):
    def fail(*_):
        raise error

    return fail


def test_workers_never_outnumber_the_cores():
    for cores in (1, 2, 7, 64):
        for count in (None, 2, 3, 100):
            for threads in (None, 1, 4):
                processes, each = share_cores(Workers(count, threads), cores, usual=cores)
                assert processes >= 1 and each >= 1 and processes * each <= cores
    assert share_cores(Workers(), 16, 8) == (8, 1)
    assert share_cores(Workers(threads=4), 16, 8) == (2, 4)
    assert share_cores(Workers(3), 16, 1) == (3, 1)  # OMP_NUM_THREADS=1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m workers=0", "workers=0 must be a whole number"),
        ("-m threads=1,2", "threads=1,2 must be"),
        ("-m wokers=2", "Did you mean 'workers'"),
        ("workers=2", "Add -m"),
        ("-m device=cpu,cuda", "workers=N"),
        ("recipe=quick target=outcome", "does not take the settings"),
        ("-m workers=2 hydra/launcher=joblib", "its own settings"),
        ("-m hydra/launcher=slurm", "submitit_slurm"),
        ("-m ray=auto", "MLFLOW_TRACKING_URI"),
    ],
)
def test_a_mistake_is_named(store, dota_draft, words, message):
    with pytest.raises(UserError, match=message):
        dota_draft("train", *words.split(), *TINY)


def test_a_train_killed_just_after_its_run_finished_is_not_trained_again(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(launching, "tidy", raiser(KeyboardInterrupt))
        api.train(*TINY, seed=1)
    api.train(*TINY, seed=1, workers=1)
    (run,) = mlflow_runs(store, "params.seed = '1'")

    store.client.delete_run(run.info.run_id)
    assert local_model(run.info.run_id) not in local_models()
    store.client.restore_run(run.info.run_id)
    assert local_model(run.info.run_id) in local_models()
    store.client.delete_run(run.info.run_id)
    tidy(store)
    assert not local_model(run.info.run_id).exists()


@pytest.mark.parametrize(("error", "kept"), [(Stopped("weak"), False), (ValueError("at http://me:s3cret@db"), True)])
def test_a_checkpoint_stays_only_if_the_run_can_carry_on(store, monkeypatch, error, kept):
    def on_epoch(epoch, values):
        if epoch == 2:
            raise error

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    ending = attempt(Job(cell_of(*TINY, f"seed={2 + kept}"), on_epoch=on_epoch), Evaluator())
    run_id = mlflow_runs(store)[0].info.run_id
    assert store.checkpoint(run_id).exists() == kept
    if kept:
        trace = (store.folder / "artifacts" / run_id / "artifacts" / "traceback.txt").read_text()
        assert "in on_epoch" in trace and "ValueError" in str(ending) and "s3cret" not in f"{trace}{ending}"


def test_a_run_resumed_after_its_last_epoch_hears_of_every_epoch(store, monkeypatch):
    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    cell, heard = cell_of(*TINY, "seed=4"), []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Measurement, "take", raiser(KeyboardInterrupt))
        run_job(Job(cell))
    result = api.load_run(run_job(Job(cell, on_epoch=lambda epoch, values: heard.append((epoch, values)))))
    assert [epoch for epoch, _ in heard] == [1, 2, 3]
    assert result.metrics["train/seconds"] == pytest.approx(
        sum(800 / values["train/matches_per_s"] for _, values in heard)
    )


DIES_ONCE = """
import os, pathlib, psutil, sys, torch
from dota_draft.models.linear import Linear

class DiesOnce(Linear):
    def forward(self, boards, bracket):
        marker = pathlib.Path(os.environ["DOTA_DRAFT_HOME"], "died")
        if os.environ.get("TTY_COMPATIBLE") == "0" and not marker.exists():
            if sys.platform == "linux":  # the server that forked this worker had done the importing
                assert any("libtorch" in part.path for part in psutil.Process().parent().memory_maps())
            marker.write_text(str(torch.get_num_threads()))
            os._exit(9)
        return super().forward(boards, bracket)
"""


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_by_default_a_grid_takes_every_core_and_outlives_a_workers_death(store, folder, monkeypatch, capsys):
    (folder / "dies_once.py").write_text(DIES_ONCE)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("TTY_COMPATIBLE", raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    runs = api.train_grid(*TINY[1:], arch=locate("dies_once.DiesOnce"), seed=[7, 8])
    said = capsys.readouterr().err
    assert "Workers: 2, with 1 thread(s) each" in said and " died" in said and (folder / "died").read_text() == "1"
    assert [run.metrics["val/log_loss/5v5"] for run in runs] == [
        api.train(*TINY, seed=seed).metrics["val/log_loss/5v5"] for seed in (7, 8)
    ]
    assert not [child for child in psutil.Process().children(recursive=True) if "popen_loky" in str(child.cmdline())]


def test_a_worker_with_other_code_refuses_the_job(store, monkeypatch):
    job = Job(cell_of(*TINY))
    payload = pickled(job)
    monkeypatch.setattr(jobs, "_same_code", set())
    monkeypatch.setattr(cells, "trainer_version", lambda: "another")
    assert "code differs" in str(attempt_pickled(payload, lambda name: job.cell.snapshot, Evaluator()))


def test_a_store_whose_creation_is_cut_short_is_absent(home, monkeypatch):
    def half_made(uri):
        sqlite3.connect(uri.removeprefix("sqlite:///")).execute("CREATE TABLE runs (id)")
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(database, "upgrade_schema", half_made)
    with pytest.raises(OSError, match="full"):
        open_store()
    assert os.listdir(home / "mlruns") == ["locks"]  # noqa: PTH208
