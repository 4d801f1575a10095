"""Commands on a machine with GPUs, and on a cluster's login node. The cards are pretended, and the CPU computes."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import hydra
import psutil
import pytest
import torch
from cells import cell_of
from joblib.externals.loky import ProcessPoolExecutor

from dota_draft import api, launch
from dota_draft.caller import changed_environment, restoring_environment
from dota_draft.errors import UserError
from dota_draft.evaluation.measurements import LOSSES
from dota_draft.models.linear import Linear
from dota_draft.runs import hardware, stages, timing
from dota_draft.runs.compose import compose
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.model import untrained_model
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job, run_job
from dota_draft.runs.workers import cards, cluster, spread
from dota_draft.runs.workers.cards import Gpu
from dota_draft.runs.workers.settings import Workers
from dota_draft.store.paths import default_store
from dota_draft.studies.ablation import dry_run
from dota_draft.training import device as devices
from dota_draft.training.targets import outcome

pytestmark = pytest.mark.usefixtures("few_heroes")
TINY = ["arch=linear", "epochs=1", "simulation.matches=1000"]
GB = 10**9


@pytest.fixture
def tried_cards(monkeypatch):
    """This process sees three cards, and lists those that it tries."""
    tried = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(devices, "_fault", tried.append)
    return tried


def test_the_suite_hides_any_real_card_from_itself_and_its_subprocesses():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "" and cell_of(*TINY).config.device == "cpu"


def test_cards_are_tried_by_processes_that_have_ended_before_any_worker_starts(tried_cards, monkeypatch, tmp_path):
    holder = tmp_path / "holder"

    def pretend():
        """Card 0 is healthy, card 1 is too old, and card 2 stays with the first process that tries it."""

        def fault(card):
            if card == "cuda:2" and not holder.exists():
                holder.write_text(str(os.getpid()))
            is_held = card == "cuda:2" and holder.read_text() != str(os.getpid())
            return "no kernel image" if card == "cuda:1" else "busy or unavailable" if is_held else None

        devices._fault, torch.cuda.device_count = fault, lambda: 3
        torch.cuda.mem_get_info, torch.cuda.get_device_capability = lambda _: (8 * GB, 9 * GB), lambda _: (8, 6)

    monkeypatch.setattr(cards, "ProcessPoolExecutor", partial(ProcessPoolExecutor, initializer=pretend))
    settled, gpus = cards.survey("auto", "auto")
    assert settled == ("cuda", "bfloat16")
    assert gpus == [Gpu("cuda:0", 8 * GB, is_exclusive=False), Gpu("cuda:2", 8 * GB, is_exclusive=True)]
    assert not tried_cards and not psutil.pid_exists(int(holder.read_text()))
    assert cards.survey("cpu", "float32") == (("cpu", "float32"), []) and not tried_cards


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    for owner, name in [(spread, "cpu_count"), (os, "cpu_count"), (torch, "get_num_threads")]:
        monkeypatch.setattr(owner, name, lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))


@pytest.mark.parametrize(
    ("gpus", "asked", "seats", "threads"),
    [
        ([(0, 80, False)], {}, [0] * 16, 1),
        ([(0, 9, False)], {}, [0] * 4, 4),
        ([(0, 1, False)], {}, [0], 16),
        ([(0, 80, True)], {}, [0], 16),
        ([(0, 7, False), (2, 80, True)], {}, [0, 2, 0, 0], 4),  # card 1 does not work
        ([(0, 1, False)], {"count": 2}, [0, 0], 8),
        ([(0, 80, True)], {"count": 2}, [0], 16),
        ([(0, 9, False)], {"threads": 1}, [0] * 4, 1),
    ],
)
def test_workers_share_the_cards_that_work_and_all_the_cores(
    gpus, asked, seats, threads, sixteen_cores, tried_cards, monkeypatch
):
    """A card is its number, its free gigabytes and whether it is exclusive."""
    gpus = [Gpu(f"cuda:{number}", free * GB, is_exclusive) for number, free, is_exclusive in gpus]
    monkeypatch.setattr(spread, "survey", lambda device, precision: (("cuda", "bfloat16"), gpus))
    sent, children = [], MagicMock()
    monkeypatch.setattr(spread, "pickled", lambda job: sent.append(job.cell.config.device))
    with spread.open_engine(Workers(**asked, children=children), side_by_side=True) as engine:
        job = Job(Planner(engine.hardware).prepare(compose(TINY)))
        engine.begin(job)
        for _ in range(engine.count):
            engine.run(job)
    assert sent == [f"cuda:{number}" for number in seats] and not tried_cards
    assert {call.args[0] for call in children.new_worker.call_args_list} == {threads}


@pytest.mark.parametrize(("device", "threads"), [("cpu", 1), ("cuda", 16)])
def test_a_lone_worker_takes_the_cores_only_beside_a_card(device, threads, sixteen_cores, monkeypatch):
    job = Job(cell_of(*TINY).changed(device=device))
    monkeypatch.setattr(torch, "set_num_threads", set_threads := MagicMock())
    monkeypatch.setattr(spread, "attempt", lambda *_: set_threads.call_args.args[0])
    with spread.open_engine(Workers(1), side_by_side=True) as engine:
        assert engine.run(job) == threads


@pytest.mark.parametrize(
    ("count", "threads", "expected"), [(None, None, (16, 1)), (4, None, (4, 0.25)), (1, 2, (2, 1))]
)
def test_a_run_on_ray_gets_its_cards_share_of_the_cores(count, threads, expected, monkeypatch):
    ray = MagicMock(nodes=lambda: [{"Alive": True, "Resources": each} for each in ({"CPU": 2}, {"CPU": 16, "GPU": 1})])
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(cluster, "tracking_uri", lambda: "http")
    cluster.Cluster(Workers(count, threads, "auto")).begin(Job(cell_of(*TINY).changed(device="cuda")))
    asked = ray.remote.call_args.kwargs
    assert (asked["num_cpus"], asked["num_gpus"]) == expected
    assert asked["runtime_env"]["env_vars"]["OMP_NUM_THREADS"] == str(expected[0])


@pytest.fixture
def moves(monkeypatch):
    """The devices that linear networks are sent to. They stay where they are."""
    devices = []
    monkeypatch.setattr(Linear, "to", lambda network, device: devices.append(str(device)) or network)
    return devices


def test_a_run_on_the_cpu_is_measured_there_beside_healthy_cards(tried_cards, moves):
    run = api.train(*TINY, device="cpu")
    run_job(Job(cell_of(*TINY, "device=cpu", "diagnostics.min_games=7")))  # reused, and measured anew
    api.evaluate(run, split="test")
    assert set(moves) == {"cpu"} and not tried_cards


def step_an_optimizer():
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()


class FitsWithAdam(Linear):
    def fit(self, examples):
        step_an_optimizer()
        torch.nn.init.normal_(self.strength)


def labels_with_adam(lesson):
    step_an_optimizer()
    return outcome(lesson)


@pytest.mark.parametrize("own_code", [{"arch": FitsWithAdam}, {"target": labels_with_adam}], ids=["fit", "target"])
def test_a_users_own_optimizer_starts_no_cuda_in_a_run_on_the_cpu(own_code, monkeypatch):
    """With an old driver, torch calls the card available, and then raises as an optimiser checks for a capture."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch._C, "_accelerator_getAccelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", MagicMock(side_effect=RuntimeError("The driver is old")))
    run = api.train("simulation.matches=1000", device="cpu", epochs=1, **({"arch": "linear"} | own_code))
    assert run.metrics["val/log_loss/5v5"] > 0


@pytest.mark.parametrize(
    ("trained_on", "of_the_job", "expected"),
    [("cuda:1", None, ["cuda:1"]), ("cuda:0", "cuda:2", ["cuda:2"]), ("cuda:7", None, [])],
)
def test_measuring_takes_the_jobs_card_or_else_the_models_if_it_is_here(
    trained_on, of_the_job, expected, tried_cards, moves
):
    cell = cell_of(*TINY, "device=cpu").changed(device=trained_on)
    Evaluator(device=of_the_job).take(untrained_model(cell, "run"), cell.eval_set, LOSSES)
    assert moves == tried_cards == expected


@pytest.mark.parametrize(("device", "timed_on"), [("cpu", "cpu"), ("cuda", "cuda:0")])
def test_a_dry_run_for_ray_times_only_a_run_for_a_card_on_this_machines_card(device, timed_on, monkeypatch):
    monkeypatch.setattr(timing, "run_seconds", run_seconds := MagicMock(return_value=(1, 1)))
    job = Job(cell_of(*TINY).changed(device=device), tags={"arm": "only"})
    dry_run._likely_seconds(MagicMock(), [job], torch.device("cuda:0"))
    run_seconds.assert_called_once_with(job, torch.device(timed_on))


@pytest.fixture
def launch_grid(monkeypatch):
    """From a login node with no card, to a node that has the `device` and `precision` that it is given."""
    monkeypatch.setattr(launch, "own_this_process", lambda: pytest.fail("The basic launcher runs in its caller"))
    monkeypatch.setattr(stages, "choose_device", lambda name: torch.device("cpu"))
    plain_job = launch._launcher_job

    @contextmanager
    def node(device, precision):
        with monkeypatch.context() as patch:
            if device == "cuda":
                patch.setattr(hardware, "choose_device", lambda name: torch.device("cuda:0"))
            patch.setattr(hardware, "trains_in_bfloat16", lambda *_: precision == "bfloat16")
            yield

    def grid(device, precision, *words):
        monkeypatch.setattr(launch, "_launcher_job", node(device, precision)(plain_job))
        return api.train_grid(*TINY, "hydra/launcher=basic", *words)

    return grid


def test_a_launched_grid_reports_the_runs_of_its_nodes_hardware_and_reuses_no_others(launch_grid):
    nodes = [("cpu", "float32"), ("cpu", "bfloat16"), ("cuda", "bfloat16")]
    runs = [launch_grid(*node)[0] for node in nodes]
    assert [(run.params["device"], run.params["precision"]) for run in runs] == nodes
    again, other = launch_grid("cuda", "bfloat16", "device=cuda", "seed=0,1")
    assert again.id == runs[-1].id and other.params["seed"] == "1" and other.metrics["val/log_loss/5v5"] > 0


def test_a_launched_job_without_its_card_says_so_and_a_mistyped_device_is_never_queued(launch_grid):
    with pytest.raises(launch.RunsFailed, match=r"seed=0 .*: device=cuda is not on this machine"):
        launch_grid("cpu", "float32", "device=cuda")
    with pytest.raises(UserError, match=r"^Unknown device 'gpu'"):
        launch_grid("cuda", "float32", "device=gpu")


def test_a_launched_grid_gives_each_job_its_own_run_when_a_key_is_repeated(launch_grid):
    runs = launch_grid("cpu", "float32", "seed=7,8", "lr=0.01", "seed=3")
    assert [run.params["seed"] for run in runs] == ["3"]


def test_a_hydra_program_can_launch_a_grid_and_keeps_its_own_hydra(launch_grid):
    with hydra.initialize(version_base="1.3"):
        assert len(launch_grid("cpu", "float32")) == 1
        assert hydra.compose(overrides=["+mine=1"]).mine == 1


def test_a_job_that_dies_leaves_the_other_jobs_runs_reported(monkeypatch, capsys):
    plain_job = launch._launcher_job

    def job(composed, *others):
        if composed.seed == 0:
            raise RuntimeError("Job 12_0\nhas not produced any output (state: OUT_OF_MEMORY)\nIts long log")
        plain_job(composed, *others)

    monkeypatch.setattr(launch, "_launcher_job", job)
    with pytest.raises(launch.RunsFailed, match=r"1 of 2 runs failed:\n.*seed=0 .*: Its job died") as failure:
        api.train_grid(*TINY, "hydra/launcher=basic", "seed=0,1")
    assert [run.params["seed"] for run in failure.value.finished] == ["1"]
    said = capsys.readouterr().err
    assert "(state: OUT_OF_MEMORY)" in said and "Traceback" not in said and "long log" not in said


def test_a_slurm_grid_on_a_machine_without_slurm_says_so(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(launch.RunsFailed, match="never started"):
        api.train_grid(*TINY, "hydra/launcher=submitit_slurm")
    assert 'Could not detect "srun"' in capsys.readouterr().err


def test_calls_leave_none_of_the_variables_that_their_libraries_set():
    """One of them makes torch call a card with an old driver available. They are set on import, so in a new process."""
    script = f"""
import os
from dota_draft import api
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"  # Lightning overwrites it
before = dict(os.environ)
api.simulate(os.environ["DOTA_DRAFT_HOME"] + "/matches.csv", 100)  # the first to import polars
api.train(*{TINY})
assert os.environ == before, os.environ.items() - before.items()
"""
    kept = ("PATH", "PYTHONPATH", "SYSTEMROOT", "DOTA_DRAFT_HOME", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_calls_that_overlap_as_in_two_threads_undo_only_what_libraries_set(monkeypatch):
    lightnings = "PYTORCH_NVML_BASED_CUDA_CHECK"
    for name in (lightnings, "SET_BY_THE_USER", "CHANGED_BRIEFLY"):
        monkeypatch.setenv(name, "before")
    first, second = ExitStack(), ExitStack()
    first.enter_context(restoring_environment())
    first.enter_context(changed_environment({"CHANGED_BRIEFLY": "during"}))  # as a dry run changes the home
    os.environ[lightnings] = "during"
    second.enter_context(restoring_environment())
    os.environ["SET_BY_THE_USER"] = "during"
    first.close()
    second.close()
    assert os.environ[lightnings] == os.environ["CHANGED_BRIEFLY"] == "before"
    assert os.environ["SET_BY_THE_USER"] == "during"


def test_the_documented_plain_mlflow_ui_command_names_our_store(home):
    page = (Path(__file__).parents[2] / "docs" / "reference" / "store.md").read_text(encoding="utf-8")
    assert home / re.search(r"`mlflow ui --backend-store-uri sqlite:///(\S+)`", page)[1] == default_store()
