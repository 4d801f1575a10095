"""Training plain runs: one, a grid, or a grid through one of Hydra's launchers."""

import json
import os
import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dota_draft.caller import changed_environment
from dota_draft.errors import UserError, redact
from dota_draft.named_code import made_here
from dota_draft.process import own_this_process
from dota_draft.run import Run
from dota_draft.runs.compose import PRIMARY, as_run_config, compose, expand, own_hydra, quote_names, with_search_path
from dota_draft.runs.config import RunConfig
from dota_draft.runs.hardware import Hardware, unknown_machine
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job, run_job
from dota_draft.runs.workers.jobs import JobResult
from dota_draft.runs.workers.settings import Workers, names_launcher
from dota_draft.runs.workers.spread import open_engine, run_jobs
from dota_draft.store.client import open_store
from dota_draft.store.lifecycle import tidy
from dota_draft.store.paths import runs_folder
from dota_draft.terminal import note
from dota_draft.words import key_of, value_of


class RunsFailed(UserError):
    """Raised once the grid's other runs have finished."""

    def __init__(self, reasons: Sequence[str], finished: list[Run]) -> None:
        listed = "".join(f"\n  {reason}" for reason in reasons)
        super().__init__(f"{len(reasons)} of {len(reasons) + len(finished)} runs failed:{listed}")
        self.finished = finished


def _split_retrain(words: Sequence[str]) -> tuple[bool, list[str]]:
    """For `train`: true makes a new run even if a finished one has the same cache key."""
    given = [value_of(word).lower() for word in words if key_of(word) == "retrain"]
    if set(given) - {"true", "false"}:
        raise UserError(f"retrain={given[-1]} must be true or false.")
    return given[-1:] == ["true"], [word for word in words if key_of(word) != "retrain"]


def train_one(words: Sequence[str], workers: Workers) -> Run:
    """Words become a config, the planner checks it and makes a cell, and the cell's job gives a finished run."""
    retrain, words = _split_retrain(words)
    if names_launcher(words) or (workers.count or 1) > 1:
        raise UserError("Workers and launchers share out several runs. Add -m and a list of values, as in seed=0,1,2.")
    config, evaluator = compose(words), Evaluator()
    with open_engine(workers) as engine:
        job = Job(Planner(engine.hardware).prepare(config), retrain=retrain)
        store = open_store()
        if workers.ray or workers.threads:
            (result,) = run_jobs([job], engine)
            if not (run_id := result.run_id):
                raise UserError(result.reason)
        else:  # without the engine, so that a bug in the user's own code shows its traceback
            run_id = run_job(job, evaluator)
            tidy(store)
    return _run_as_asked(job, run_id, evaluator)


def train_grid(words: Sequence[str], workers: Workers) -> list[Run]:
    """Every combination of the listed values. A failed run does not stop the rest."""
    retrain, words = _split_retrain(words)
    if names_launcher(words):
        if workers != Workers() or retrain:
            raise UserError("A launcher has its own settings. It takes no workers=, threads=, ray= or retrain=.")
        # Of a repeated key Hydra keeps the last value, in the first one's place. Its jobs must be numbered as ours are.
        words = list({word.partition("=")[0]: word for word in words}.values())
    configs, evaluator = [compose(run) for run in expand(words)], Evaluator()
    if names_launcher(words):
        jobs = _planned_jobs(configs, unknown_machine, retrain)
        # A snapshot made while the grid runs must not become the default of its later arms.
        default = jobs[0].cell.snapshot.manifest
        pin = [] if any(config.snapshot for config in configs) or default.simulation else [f"snapshot={default.name}"]
        results = _launch([*words, *pin], jobs)
    else:
        with open_engine(workers, jobs=len(configs), side_by_side=True) as engine:
            results = run_jobs(_planned_jobs(configs, engine.hardware, retrain), engine, _note_failure)
    finished = [_run_as_asked(result.job, result.run_id, evaluator) for result in results if result.run_id]
    if failures := [f"{result.job.cell.config.run_name}: {result.reason}" for result in results if result.error]:
        raise RunsFailed(failures, finished)
    return finished


def _planned_jobs(configs: Sequence[RunConfig], hardware: Hardware, retrain: bool) -> list[Job]:
    planner = Planner(hardware)
    jobs = [Job(planner.prepare(config), number, retrain=retrain) for number, config in enumerate(configs)]
    open_store()  # made once, before any worker needs it
    return jobs


def _run_as_asked(job: Job, run_id: str, evaluator: Evaluator) -> Run:
    """With the settings and metrics that this job asked for, even if the run was first judged in another way."""
    store, config, eval_set = open_store(), job.cell.config, job.cell.eval_set
    stored = store.run(run_id)
    params = stored.params | {"eval_snapshot": str(config.eval_snapshot), "eval_split": config.eval_split}
    metrics = evaluator.metrics(store, stored, eval_set, job.wanted)
    run = Run(replace(stored, params=params, metrics=metrics), eval_set if job.wanted else None)
    if made_here([config.arch["_target_"]]):
        _ = run.model  # loaded now, while the notebook's class is still the one that it trained with
    return run


def _note_failure(result: JobResult) -> None:
    if result.error:
        note(f"{result.job.cell.config.run_name} FAILED: {result.reason}")


def _launch(words: Sequence[str], jobs: Sequence[Job]) -> list[JobResult]:
    """Each job leaves a receipt, in a folder that the nodes share. Only the job knows its hardware, and so its key."""
    (multirun := runs_folder() / "multirun").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="receipts-", dir=multirun, ignore_cleanup_errors=True) as receipts:
        command, if_missing = _this_process(), f"Its job left no receipt. Every node must share {runs_folder()}."
        try:
            with changed_environment({"HYDRA_FULL_ERROR": "1"}):  # or Hydra prints a traceback, and ends the process
                hydra_main(["--multirun", *words], lambda composed: _launcher_job(composed, Path(receipts), command))
        except Exception as error:  # submitit stops waiting at the first job that was killed, and adds that job's log
            summary = " ".join(str(error).splitlines()[:2])
            note(redact(f"The launcher stopped with {type(error).__name__}: {summary}"))
            if_missing = "Its job died, never started or is still running. Repeat the command when no job is left."
        return [_result_from(Path(receipts, str(job.number)), job, if_missing) for job in jobs]


def _result_from(receipt: Path, job: Job, if_missing: str) -> JobResult:
    if not receipt.exists():
        return JobResult(job, None, UserError(if_missing))
    run_id, reason = json.loads(receipt.read_text(encoding="utf-8"))
    return JobResult(job, run_id, None if run_id else UserError(reason))


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _launcher_job(composed: DictConfig, receipts: Path, command: tuple[str, int]) -> None:
    """One run of a multirun, wherever Hydra's launcher puts it. That may be in the `command`'s own process."""
    state = HydraConfig.get()
    if _this_process() != command:
        own_this_process()
    if "cpus_per_task" in state.launcher and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(state.launcher.cpus_per_task or 1)  # submitit's local jobs would each take every core
    try:
        open_store(patient=True)
        job = Job(Planner().prepare(as_run_config(composed, state.runtime.choices, list(state.overrides.task))))
        with open_engine(Workers()) as engine:
            (result,) = run_jobs([job], engine, _note_failure)
        run_id, reason = result.run_id, result.reason
    except (UserError, OSError) as error:  # such as device=cuda on a node that was given no card
        run_id, reason = None, redact(str(error))
    with suppress(FileNotFoundError):  # a job may outlive the command
        (receipts / str(state.job.num)).write_text(json.dumps([run_id, reason]), encoding="utf-8")


def hydra_main(arguments: Sequence[str], job: Callable[[DictConfig], None] = lambda composed: None) -> None:
    """For a launcher, or Hydra's own flags, such as --cfg job, which run no `job`. Hydra reads them from `sys.argv`."""
    callers = sys.argv
    sys.argv = [callers[0], *(with_search_path(quote_names(word)) for word in arguments)]
    try:
        with own_hydra():
            hydra.main(None, PRIMARY, version_base="1.3")(job)()
    finally:
        sys.argv = callers
