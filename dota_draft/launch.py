"""The training command: check every arm, let Hydra launch them, and print the comparison."""

import sys
from collections.abc import Sequence

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dota_draft.compose import compose, expand, quote_names, typed
from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, redact
from dota_draft.home import shipped
from dota_draft.terminal import note, print_table
from dota_draft.tracking.arm import Arm, Result, prepare, result_of, train_arm
from dota_draft.tracking.store import open_store, store_errors

_MULTIRUN = ("-m", "--multirun")
_COLUMNS = ("1v1", "3v2", "5v4", "5v5", "scored", "uniform")


def _job(composed: DictConfig) -> None:
    """One run of a multirun, wherever Hydra's launcher puts it. A failed arm does not stop the rest."""
    try:
        train_arm(prepare(typed(composed, HydraConfig.get())), reuse=True)  # type: ignore[arg-type]
    except UserError as error:
        note(redact(f"Error: {error}"))


def _hydra_main(arguments: Sequence[str]) -> None:
    sys.argv[1:] = map(quote_names, arguments)
    hydra.main(str(shipped("conf")), "config", version_base="1.3")(_job)()


def _finished(arm: Arm) -> Result | None:
    with store_errors():
        runs = open_store().search(f"tags.key = '{arm.key}' and attributes.status = 'FINISHED'")
    return result_of(runs[0], reused=False) if runs else None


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


def launch(arguments: Sequence[str]) -> None:
    overrides, multirun = [word for word in arguments if word not in _MULTIRUN], bool({*arguments} & {*_MULTIRUN})
    if any(word.startswith("-") for word in overrides):  # Hydra's own flags, such as --cfg job
        _hydra_main(arguments)
        return
    snapshots: dict[str, Snapshot] = {}
    configs = [compose(run) for run in (expand(overrides) if multirun else [overrides])]
    arms = [prepare(config, snapshots) for config in configs]
    for snapshot in snapshots.values():
        print(f"Snapshot {snapshot.manifest.label}", flush=True)
    for source in {arm.mask.source for arm in arms} - {"fixed"}:
        print(f"The mask follows {source}.", flush=True)

    if multirun:
        open_store()  # made once, before any worker needs it
        # A snapshot made while the grid runs must not become the default of its later arms.
        pinned = [f"snapshot={arms[0].config.snapshot}"] if len(snapshots) == 1 and not configs[0].snapshot else []
        _hydra_main(["--multirun", *overrides, *pinned])
    else:
        train_arm(arms[0], reuse=False)

    results = [_finished(arm) for arm in arms]
    for snapshot in snapshots.values():
        _print_results([r for arm, r in zip(arms, results, strict=True) if r and arm.snapshot is snapshot], snapshot)
    if failed := [arm.config.run_name for arm, result in zip(arms, results, strict=True) if not result]:
        raise UserError(f"{len(failed)} of {len(arms)} runs failed: {'; '.join(failed)}. Their reasons are in MLflow.")
    print("\nCompare runs in MLflow: dota-draft ui")
