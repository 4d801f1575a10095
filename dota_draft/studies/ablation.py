"""`dota-draft ablate`: every arm of a study × seeds, training only what the store lacks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from dota_draft.compose import compose, expand
from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, unknown
from dota_draft.home import searched_recipe
from dota_draft.studies.contrasts import arm_name, contrasts
from dota_draft.studies.definition import MAX_RUNS, Ablation, as_overrides, key_of, load, merged
from dota_draft.studies.record import (
    PARENT_TAG,
    AblationRecord,
    Cell,
    StudyArm,
    parent_run,
    repeat_command,
    save_record,
)
from dota_draft.terminal import note
from dota_draft.tracking.arm import Arm, prepare
from dota_draft.tracking.run import ActiveRun
from dota_draft.tracking.store import Store, open_store, store_errors
from dota_draft.workers.jobs import Job, Outcome
from dota_draft.workers.settings import Workers, split_workers
from dota_draft.workers.spread import train_jobs


def _levels(overrides: Sequence[str]) -> dict[str, str]:
    return {key_of(override): override.partition("=")[2].strip("'") for override in overrides}


def judged_arm(overrides: Sequence[str], snapshots: dict[str, Snapshot]) -> Arm:
    config = compose(overrides)
    if config.refit:
        raise UserError("A study cannot judge refit=true, which trains on the validation matches. Refit the winner.")
    return prepare(config, snapshots)


def _spell_arms(study: Ablation, words: Sequence[str]) -> dict[str, tuple[dict[str, str], list[str]]]:
    """Each arm's levels and overrides. On the command line, a list of values or a key of the grid sets an axis."""
    axes = {key_of(key): [as_overrides({key: value})[0] for value in values] for key, values in study.grid.items()}
    shared = as_overrides(study.settings)
    for word in words:
        values = [run[0] for run in expand([word])]
        if len(values) > 1 or key_of(word) in axes:
            axes[key_of(word)] = values
        else:
            shared.append(word)
    if (math.prod(map(len, axes.values())) + len(study.arms)) * study.seeds > MAX_RUNS:
        raise UserError(f"'{study.name}' has over {MAX_RUNS:,} cells. Use fewer values or seeds, or a search.")
    grid = itertools.product(*axes.values()) if axes and (study.grid or not study.arms) else ()
    levels = [as_overrides({key: value})[0] for key, values in study.grid.items() for value in values]
    if strays := study.where.keys() - set(levels):
        raise unknown("level of the grid", min(strays), levels)
    arms = {}
    for point in grid:
        own = [as_overrides(study.where.get(level, {})) for level in point]
        arms[arm_name(_levels(point))] = _levels(point), merged(shared, *own, point)
    for name, settings in study.arms.items():
        # A named arm stays out of the study's own grid, but is repeated along an axis that the command line adds.
        added = [values for key, values in axes.items() if key not in map(key_of, [*study.grid, *settings])]
        for point in itertools.product(*added):
            full_name = f"{name} {arm_name(_levels(point))}".strip()
            overrides = merged(shared, point, as_overrides(settings))
            if set(arms.setdefault(full_name, ({}, overrides))[1]) != set(overrides):
                raise UserError(f"The grid already has an arm called '{full_name}'. Rename the other.")
    if not arms:
        raise UserError(f"'{study.name}' has no arms. Give it a grid or named arms: see docs/studies.md.")
    if any(key_of(override) == "seed" for _, overrides in arms.values() for override in overrides):
        raise UserError("A study sets each run's seed itself. Give the number of seeds, as in seeds=5.")
    return arms


def _each_seed(overrides: Sequence[str], seeds: int, snapshots: dict[str, Snapshot]) -> list[Arm]:
    """Composing takes a tenth of a second, so seeds after the second are copies, unless a setting follows `${seed}`."""
    arms = [judged_arm([*overrides, f"seed={seed}"], snapshots) for seed in range(min(seeds, 2))]

    def copy(seed: int) -> Arm:
        config = arms[0].config
        return replace(arms[0], config=replace(config, seed=seed, overrides=[*config.overrides[:-1], f"seed={seed}"]))

    if arms[-1].snapshot is not arms[0].snapshot:
        raise UserError("Its matches change with the seed, but an arm's seeds must share them. Fix the snapshot.")
    alike = arms[-1].config == copy(len(arms) - 1).config
    return arms + [copy(s) if alike else judged_arm([*overrides, f"seed={s}"], snapshots) for s in range(2, seeds)]


def _plan(reference: str, words: Sequence[str]) -> tuple[AblationRecord, list[Arm]]:
    """Check every cell before any trains. Seeds are the outer loop, so a study cut short is still balanced."""
    study, overrides = load(Ablation, reference, words)
    spelt, snapshots, arms, seeded = _spell_arms(study, overrides), dict[str, Snapshot](), [], {}
    for name, (levels, overrides) in spelt.items():
        try:
            seeded[name] = _each_seed(overrides, study.seeds, snapshots)
        except UserError as error:
            raise UserError(f"Arm '{name}': {error}") from None
        data, recipe = seeded[name][0].snapshot.manifest, seeded[name][0].config.choices["recipe"]
        tuned = searched_recipe(recipe).exists()
        place = {"snapshot": data.name, "snapshot_hash": data.hash}
        arms.append(StudyArm(name=name, levels=levels, overrides=overrides, tuned=tuned, **place))
    order = list(itertools.product(range(study.seeds), seeded))
    prepared = [seeded[name][seed] for seed, name in order]
    cells = [Cell(arm=name, seed=seed, key=seeded[name][seed].key) for seed, name in order]
    contrasts(study, arms)  # raises for one that cannot be made
    command = repeat_command("ablate", [reference, *words], snapshots)
    labels = {name: snapshot.manifest.label for name, snapshot in snapshots.items()}
    return AblationRecord(command=command, snapshots=labels, definition=study, arms=arms, cells=cells), prepared


def _time_left(waiting: Sequence[Cell], seconds: Mapping[str, list[float]], at_once: int) -> str:
    """An arm that has not run yet is taken to be like the others."""
    overall = list(itertools.chain(*seconds.values()))
    left = sum(fmean(seconds.get(cell.arm) or overall) for cell in waiting) / min(at_once, len(waiting))
    return f"about {left / 60:.0f} min left" if left > 100 else f"about {left:.0f} s left"


def _train_missing(
    store: Store, parent: ActiveRun, record: AblationRecord, prepared: Sequence[Arm], workers: Workers
) -> None:
    finished = {
        run.data.tags["key"]: run.info.run_id
        for snapshot_hash in {arm.snapshot_hash for arm in record.arms}
        for run in store.search(f"tags.snapshot_hash = '{snapshot_hash}' and attributes.status = 'FINISHED'")[::-1]
    }
    for cell in record.cells:
        cell.run_id = finished.get(cell.key)
    save_record(parent, record)
    waiting = {number: cell for number, cell in enumerate(record.cells) if not cell.run_id}
    total, seconds = len(record.cells), defaultdict[str, list[float]](list)
    note(f"{len(record.arms)} arms × {record.definition.seeds} seeds: {len(waiting)} of {total} cells to train")
    tags = {PARENT_TAG: parent.id, "study": record.definition.name}

    def record_outcome(outcome: Outcome) -> None:
        cell = waiting.pop(outcome.job.number)
        cell.run_id, cell.error = outcome.run_id, outcome.reason
        save_record(parent, record)
        seconds[cell.arm].append(outcome.seconds)
        ending = f"FAILED: {cell.error}" if cell.error else f"took {outcome.seconds:.0f} s"
        left = f"; {_time_left(list(waiting.values()), seconds, outcome.at_once)}" if waiting else ""
        note(f"[{total - len(waiting)}/{total}] {cell.arm}, seed {cell.seed} {ending}{left}")

    jobs = [Job(number, prepared[number], tags | {"arm": cell.arm}) for number, cell in waiting.items()]
    train_jobs(jobs, workers, record_outcome)


class CellsFailed(UserError):
    """Raised once the other cells have run. The parent run is FAILED, and can be reported."""

    def __init__(self, record: AblationRecord, parent_id: str) -> None:
        failed = [f"\n  {cell.arm}, seed {cell.seed}: {cell.error}" for cell in record.cells if cell.error]
        super().__init__(f"{len(failed)} of {len(record.cells)} cells failed:{''.join(failed)}")
        self.parent_id, self.any_finished = parent_id, len(failed) < len(record.cells)


def ablate(reference: str, words: Sequence[str]) -> str:
    """Run a study, and return its parent run's id."""
    workers, words = split_workers(words)
    record, prepared = _plan(reference, words)
    for label in record.snapshots.values():
        print(f"Snapshot {label}", flush=True)
    store, identity = open_store(), {cell.arm: cell.key for cell in record.cells if cell.seed == 0}
    with store_errors(), parent_run(store, record, identity) as parent:
        _train_missing(store, parent, record, prepared, workers)
        if any(cell.error for cell in record.cells):
            raise CellsFailed(record, parent.id)
    return parent.id
