"""`dota-draft report runs`: runs that `train` made, arranged as the arms of an ablation."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dota_draft.errors import UserError
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.home import groups
from dota_draft.runs.config import Judging, keys_of
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import EvalSet
from dota_draft.store.client import Store
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import PLAIN_RUNS, is_named_by_hash, select_runs
from dota_draft.studies.ablation.contrasts import arm_name
from dota_draft.studies.definition import Ablation
from dota_draft.studies.record import AblationRecord, Arm, CellRecord
from dota_draft.terminal import note
from dota_draft.words import section_of


def _judged_runs(store: Store, filters: Mapping[str, str]) -> list[RunRecord]:
    """Runs that can be compared, newest first.

    Trials and folds are left out: trials were selected on validation, and each fold has its own held-out matches.
    """
    runs = [run for run in select_runs(store, filters) if run.finished and "val/log_loss/constant" in run.metrics]
    return [run for run in runs if not (run.trial or run.settings["folds"] or run.imported_from)]


def _snapshot_names(runs: Sequence[RunRecord], asked: str) -> dict[str, str]:
    """A name for each snapshot of these runs, by its hash.

    If a name was reused for other matches, it means the matches of its newest run. The older ones go by their hash.
    """
    meant = {run.snapshot: run.snapshot_hash for run in reversed(runs)}
    names: dict[str, str] = {}
    for run in runs:  # newest first
        if by_hash := [word for word in asked.split(",") if is_named_by_hash(run, word)]:
            names[run.snapshot_hash] = by_hash[0]
        elif meant[run.snapshot] == run.snapshot_hash:
            names.setdefault(run.snapshot_hash, run.snapshot)
    left_out = {run.snapshot_hash[:12]: run.snapshot for run in runs if run.snapshot_hash not in names}
    for short_hash, name in left_out.items():
        note(f"Runs on other matches that were once called '{name}' are left out. For them: snapshot={short_hash}")
    return names


def _settings(run: RunRecord) -> dict[str, Any]:
    """The settings that decide which arm a run belongs to."""
    others = ("seed", *keys_of(Judging))
    settings = {key: value for key, value in run.settings.items() if section_of(key) not in others}
    return settings | {"snapshot": run.snapshot_hash}


def _varying(runs: Sequence[RunRecord]) -> list[str]:
    settings = list(map(_settings, runs))
    keys = sorted(set().union(*settings))
    return [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]


def _grouped(runs: Sequence[RunRecord], by: Callable[[RunRecord], Any]) -> list[list[RunRecord]]:
    """The oldest group comes first. Within a group, the newest run comes first."""
    found = defaultdict[str, list[RunRecord]](list)
    for run in reversed(runs):
        found[digest(by(run))].insert(0, run)
    return list(found.values())


def _factors(runs: Sequence[RunRecord]) -> list[str]:
    """The groups and snapshots that vary, and whatever varies between runs with the same options."""
    settings = list(map(_settings, runs))
    # An architecture that fits itself has no optimizer, which does not make the optimizer vary.
    factors = [key for key in (*groups(), "snapshot") if len({each[key] for each in settings if key in each}) > 1]
    same_options = _grouped(runs, lambda run: [run.settings.get(group) for group in groups()])
    return factors + sorted({key for together in same_options for key in _varying(together)} - {*factors})


def _by_seed(runs: Sequence[RunRecord]) -> list[tuple[int, RunRecord]]:
    """The newest run of each seed, among those trained by the same code as the very newest run."""
    alike = [run for run in runs if (run.code_version, run.behaviour) == (runs[0].code_version, runs[0].behaviour)]
    return sorted({run.settings["seed"]: run for run in reversed(alike)}.items())


def record_of_runs(store: Store, filters: Mapping[str, str]) -> AblationRecord:
    """Runs that differ only in seed are an arm. Without a `snapshot` among the filters, it is the newest run's."""
    if not (found := _judged_runs(store, filters)):
        wanted = "".join(f" {key}={values}" for key, values in filters.items())
        raise UserError(
            f"No finished run fits '{PLAIN_RUNS}{wanted}'. Train some: dota-draft train -m arch=linear,set seed=0,1"
        )
    names = _snapshot_names(found if "snapshot" in filters else found[:1], filters.get("snapshot", ""))
    on_any_snapshot = _judged_runs(store, {key: values for key, values in filters.items() if key != "snapshot"})
    runs = [run for run in on_any_snapshot if run.snapshot_hash in names]  # the same matches may have had other names
    factors, differing = _factors(runs) or ["arch", "mask"], _varying(runs)
    diagnostics = Diagnostics(**runs[0].diagnostics)  # the same settings for every arm
    arms, cells, labels = [], list[CellRecord](), {}
    for of_one_arm in _grouped(runs, _settings):
        newest = of_one_arm[0]
        eval_set = EvalSet(names[newest.snapshot_hash], newest.snapshot_hash, "val")
        shown = newest.params | {"snapshot": eval_set.snapshot}
        levels = {key: shown[key] for key in factors if key in shown}
        arm = Arm(
            name=arm_name(levels),
            levels=levels,
            overrides=[f"{key}={shown[key]}" for key in differing if key in shown and not key.endswith("_target_")],
            snapshot=eval_set.snapshot,
            snapshot_hash=eval_set.snapshot_hash,
            diagnostics=diagnostics,
        )
        arms.append(arm)
        simulated = "SIMULATED matches, " if newest.simulated else ""
        labels[arm.snapshot] = f"{arm.snapshot} ({simulated}hash {arm.snapshot_hash[:12]})"
        for seed, run in _by_seed(of_one_arm):
            cells.append(CellRecord(arm=arm.name, seed=seed, key=run.key, eval_set=eval_set, run_id=run.id))
    study = Ablation(name=PLAIN_RUNS, question="How do these runs compare?", seeds=len({cell.seed for cell in cells}))
    return AblationRecord(command="dota-draft train", snapshots=labels, definition=study, arms=arms, cells=cells)
