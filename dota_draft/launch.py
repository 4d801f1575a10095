"""The training command: check every arm, launch them through Hydra or on workers, and print the comparison."""

import os
import sys
from collections.abc import Sequence

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dota_draft.compose import compose, expand, quote_names, typed
from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, redact
from dota_draft.home import shipped
from dota_draft.terminal import note, print_table
from dota_draft.tracking.arm import Arm, Result, prepare, result_of, train_arm
from dota_draft.tracking.store import open_store, store_errors
from dota_draft.tracking.tidying import tidy
from dota_draft.workers.jobs import Job, Outcome
from dota_draft.workers.settings import HERE, Workers, split_workers
from dota_draft.workers.spread import train_jobs

_MULTIRUN = ("-m", "--multirun")
_COLUMNS = ("1v1", "3v2", "5v4", "5v5", "scored", "uniform")


def _note_failure(outcome: Outcome) -> None:
    if outcome.error:
        note(f"{outcome.job.arm.config.run_name} FAILED: {outcome.reason}")


def _raise_failure(outcome: Outcome) -> None:
    if outcome.error:
        raise UserError(outcome.reason)


def _job(composed: DictConfig) -> None:
    """One run of a multirun, wherever Hydra's launcher puts it. A failed arm does not stop the rest."""
    state = HydraConfig.get()
    if "cpus_per_task" in state.launcher and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(state.launcher.cpus_per_task or 1)  # submitit's local jobs would each take every core
    try:
        open_store(patient=True)
        train_jobs([Job(0, prepare(typed(composed, state)))], HERE, _note_failure)  # type: ignore[arg-type]
    except (UserError, OSError) as error:
        raise SystemExit(redact(f"Error: {error}")) from None  # Hydra would catch any other, and go on


def _hydra_main(arguments: Sequence[str]) -> None:
    sys.argv[1:] = map(quote_names, arguments)
    hydra.main(str(shipped("conf")), "config", version_base="1.3")(_job)()


def _print_results(results: Sequence[Result], snapshot: Snapshot) -> None:
    judged = [result for result in results if "val/log_loss/constant" in result.metrics]
    rows = [[r.name, r.run_id[:8], *(f"{r.metrics[f'val/log_loss/{c}']:.4f}" for c in _COLUMNS)] for r in judged]
    if rows:
        rows.append(["constant forecast", "", *[f"{judged[0].metrics['val/log_loss/constant']:.4f}"] * len(_COLUMNS)])
        title = f"Validation log loss on {snapshot.manifest.label}; lower is better"
        print_table(title, ["arm", "run", *_COLUMNS], rows, text_columns=2)
    for result in results:
        if result not in judged:
            print(f"\nRun {result.run_id[:8]} ({result.name}) trained on every match, so it cannot be judged on them.")


def _report(arms: Sequence[Arm]) -> None:
    results: dict[str, list[Result]] = {}
    failures = []
    for arm in arms:
        runs = open_store().runs_of(arm.key)
        if finished := [run for run in runs if run.info.status == "FINISHED"]:
            results.setdefault(arm.snapshot.manifest.name, []).append(result_of(finished[0]))
        else:
            reason = runs[0].data.tags.get("reason", "It did not finish.") if runs else "It did not start."
            failures.append(f"\n  {arm.config.run_name}: {reason}")
    snapshots = {arm.snapshot.manifest.name: arm.snapshot for arm in arms}
    for name, finished_there in results.items():
        _print_results(finished_there, snapshots[name])
    if failures:
        raise UserError(f"{len(failures)} of {len(arms)} runs failed:{''.join(failures)}")
    print("\nCompare runs in MLflow: dota-draft ui", flush=True)


def _train_one(arm: Arm, workers: Workers) -> None:
    """Repeating the command makes a new run, unless the last was killed between finishing its run and saying so."""
    unreported = open_store().folder / "locks" / f"{arm.key}.unreported"
    reuse = unreported.exists() and [run.info.status for run in open_store().runs_of(arm.key)[:1]] == ["FINISHED"]
    unreported.touch()
    if workers.elsewhere:
        train_jobs([Job(0, arm, reuse=reuse)], workers, _raise_failure)
    else:
        train_arm(arm, reuse)  # here a bug in the user's own code shows its traceback
        tidy(open_store())
    _report([arm])
    unreported.unlink(missing_ok=True)


def launch(arguments: Sequence[str]) -> None:
    workers, arguments = split_workers(arguments)
    overrides, multirun = [word for word in arguments if word not in _MULTIRUN], bool({*arguments} & {*_MULTIRUN})
    if any(word.startswith("-") for word in overrides):  # Hydra's own flags, such as --cfg job
        _hydra_main(arguments)
        return
    launcher = any(word.startswith("hydra/launcher=") for word in overrides)
    if workers.elsewhere and launcher:
        raise UserError("Hydra's launcher has its own settings. Leave out either it, or workers=, threads= and ray=.")
    if not multirun and (launcher or (workers.count or 1) > 1):
        raise UserError("Workers and launchers share out several runs. Add -m and a list of values, as in seed=0,1,2.")
    snapshots: dict[str, Snapshot] = {}
    configs = [compose(run) for run in (expand(overrides) if multirun else [overrides])]
    arms = [prepare(config, snapshots) for config in configs]
    for snapshot in snapshots.values():
        print(f"Snapshot {snapshot.manifest.label}", flush=True)
    for source in {arm.mask.source for arm in arms} - {"fixed"}:
        print(f"The mask follows {source}.", flush=True)

    open_store()  # made once, before any worker needs it
    with store_errors():
        if not multirun:
            _train_one(arms[0], workers)
            return
        if workers.elsewhere:
            train_jobs([Job(number, arm) for number, arm in enumerate(arms)], workers, _note_failure)
        else:
            # A snapshot made while the grid runs must not become the default of its later arms.
            pin = len(snapshots) == 1 and not configs[0].snapshot
            _hydra_main(["--multirun", *overrides, *[f"snapshot={arms[0].config.snapshot}"] * pin])
        _report(arms)
