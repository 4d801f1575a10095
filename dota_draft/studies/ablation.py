"""`dota-draft ablate`: every arm of a study × seeds, training and measuring only what the store lacks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from dota_draft.compose import compose, expand
from dota_draft.data.snapshot import SIMULATED, Manifest
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.measures import measurements_for
from dota_draft.home import searched_recipe
from dota_draft.runs.cell import Cell, Planner
from dota_draft.runs.measuring import Examiner
from dota_draft.runs.stages import Job, is_reproduced
from dota_draft.studies.contrasts import arm_name, contrasts
from dota_draft.studies.definition import MAX_RUNS, Ablation, load
from dota_draft.studies.labels import label_cells, member_tag
from dota_draft.studies.record import (
    PARENT_TAG,
    AblationRecord,
    Arm,
    CellRecord,
    parent_key,
    parent_run,
    repeat_command,
    save_record,
)
from dota_draft.terminal import note
from dota_draft.tracking.lifecycle import ActiveRun
from dota_draft.tracking.store import Store, open_store, store_errors
from dota_draft.words import as_words, key_of, merged, section_of, value_of
from dota_draft.workers.jobs import JobResult
from dota_draft.workers.settings import Workers
from dota_draft.workers.spread import Engine, open_engine, run_jobs


def _levels(words: Sequence[str]) -> dict[str, str]:
    return {key_of(word): value_of(word) for word in words}


def judged_cell(words: Sequence[str], planner: Planner) -> Cell:
    config = compose(words)
    if config.selection.refit:
        raise UserError("A study cannot judge refit=true, which trains on the validation matches. Refit the winner.")
    return planner.prepare(config)


def over_settings(settings: Mapping[str, Any], words: Sequence[str]) -> list[str]:
    """A study's shared `settings` under the `words`. Its simulation lapses where they name real matches."""
    shared = as_words(settings)
    if any(key_of(word) == "snapshot" and value_of(word) != SIMULATED for word in words):
        shared = [word for word in shared if section_of(word) != "simulation"]
    return merged(shared, words)


def _spell_arms(study: Ablation, words: Sequence[str]) -> dict[str, tuple[dict[str, str], list[str]]]:
    """Each arm's levels and words. On the command line, a list of values or a key of the grid sets an axis."""
    axes = {key_of(key): [as_words({key: value})[0] for value in values] for key, values in study.grid.items()}
    levels, shared = list(itertools.chain(*axes.values())), []
    for word in words:
        values = [run[0] for run in expand([word])]
        if len(values) > 1 or key_of(word) in axes:
            axes[key_of(word)] = values
        else:
            shared.append(word)
    if (math.prod(map(len, axes.values())) + len(study.arms)) * study.seeds * (study.folds or 1) > MAX_RUNS:
        raise UserError(f"'{study.name}' has over {MAX_RUNS:,} cells. Use fewer values or seeds, or a search.")
    if strays := study.where.keys() - set(levels):
        raise unknown("level of the grid", min(strays), levels)
    arms = {}
    for point in itertools.product(*axes.values()) if axes and (study.grid or not study.arms) else ():
        own = [as_words(study.where.get(level, {})) for level in point]
        arms[arm_name(_levels(point))] = _levels(point), over_settings(study.settings, merged(shared, *own, point))
    for name, settings in study.arms.items():
        # A named arm stays out of the study's own grid, but is repeated along an axis that the command line adds.
        added = [values for key, values in axes.items() if key not in map(key_of, [*study.grid, *settings])]
        for point in itertools.product(*added):
            full_name = f"{name} {arm_name(_levels(point))}".strip()
            overrides = over_settings(study.settings, merged(shared, point, as_words(settings)))
            if set(arms.setdefault(full_name, ({}, overrides))[1]) != set(overrides):
                raise UserError(f"The grid already has an arm called '{full_name}'. Rename the other.")
    if not arms:
        raise UserError(f"'{study.name}' has no arms. Give it a grid or named arms: see docs/studies.md.")
    keys = {key_of(word) for _, overrides in arms.values() for word in overrides}
    if "seed" in keys:
        raise UserError("A study sets each run's seed itself. Give the number of seeds, as in seeds=5.")
    if keys & {"fold", "folds"}:
        raise UserError("All arms share their folds. Give their number as a key of the study, as in folds=5.")
    return arms


def _cells_of_arm(words: Sequence[str], study: Ablation, planner: Planner) -> list[list[Cell]]:
    """By seed, then by fold. Composing is slow, so seeds are copies of the first unless a setting follows `${seed}`."""
    first_fold = [f"folds={study.folds}", "fold=0"] if study.folds else []

    def composed(seed: int) -> Cell:
        return judged_cell([*words, *first_fold, f"seed={seed}"], planner)

    def copied(cell: Cell, seed: int, fold: int | None) -> Cell:
        changes = as_words({"seed": seed} if fold is None else {"fold": fold, "seed": seed})
        selection = replace(cell.config.selection, fold=fold)
        return cell.changed(seed=seed, selection=selection, overrides=merged(cell.config.overrides, changes))

    numbers = range(study.first_seed, study.first_seed + study.seeds)
    seeds = [composed(seed) for seed in numbers[:2]]
    if seeds[-1].snapshot is not seeds[0].snapshot:
        raise UserError("Its matches change with the seed, but an arm's seeds must share them. Fix the snapshot.")
    alike = seeds[-1].config == copied(seeds[0], seeds[-1].config.seed, seeds[0].config.selection.fold).config
    seeds += [seeds[0] if alike else composed(seed) for seed in numbers[2:]]
    folds = range(study.folds) if study.folds else [None]
    return [
        [planner.checked(copied(cell, seed, fold)) for fold in folds] for seed, cell in zip(numbers, seeds, strict=True)
    ]


def _plan(
    reference: str | Mapping[str, Any], words: Sequence[str], planner: Planner
) -> tuple[AblationRecord, list[Job]]:
    """Check every cell before any trains. Seeds are the outer loop, so a study cut short is still balanced."""
    study, overrides = load(Ablation, reference, words)
    arms, by_arm, judges = [], {}, dict[str, Manifest]()
    for name, (levels, own_words) in _spell_arms(study, overrides).items():
        try:
            by_arm[name] = _cells_of_arm(own_words, study, planner)
        except UserError as error:
            raise UserError(f"Arm '{name}': {error}") from None
        first = by_arm[name][0][0]
        # The same matches under two names are one snapshot, which goes by the first name.
        judge = judges.setdefault(first.exam.snapshot_hash, first.judged_on.manifest)
        arms.append(
            Arm(
                name=name,
                levels=levels,
                overrides=own_words,
                snapshot=judge.name,
                snapshot_hash=judge.hash,
                tuned=name in study.tuned or searched_recipe(first.config.choices["recipe"]).exists(),
                diagnostics=first.config.diagnostics,
            )
        )
    if strays := set(study.tuned) - by_arm.keys():
        raise unknown("arm", min(strays), by_arm)
    contrasts(study, arms)  # raises for one that cannot be made
    cells, jobs, examiner = [], list[Job](), Examiner()
    for place, arm in itertools.product(range(study.seeds), arms):
        for cell in by_arm[arm.name][place]:
            measurements = measurements_for(study.measures, cell.config.diagnostics, study.by)
            for measurement in measurements:
                examiner.code(measurement)  # raises for a function that is not there
            cells.append(CellRecord(arm=arm.name, seed=cell.config.seed, key=cell.key, exam=cell.exam))
            jobs.append(Job(cell, len(jobs), {"study": study.name, "arm": arm.name}, measurements))
    if len({(cell.exam.snapshot_hash, cell.exam.split) for cell in cells if cell.exam}) > len(
        {arm.snapshot_hash for arm in arms}
    ):
        raise UserError("Arms that are judged on one snapshot must share their eval_split.")
    command = repeat_command("ablate", reference, words, [job.cell for job in jobs])
    labels = {judge.name: judge.label for judge in judges.values()}
    return AblationRecord(command=command, snapshots=labels, definition=study, arms=arms, cells=cells), jobs


def _identity(store: Store, record: AblationRecord) -> Any:
    """What a repeat must share to carry on in the same parent run. It may add seeds, but never drops any."""
    definition = record.definition.model_dump(include={"measures", "by", "baseline", "contrasts"})
    margins = record.definition.margin, record.definition.advice_margin
    first = [cell for cell in record.cells if cell.seed == record.definition.first_seed]
    cells = [(cell.arm, cell.key, cell.exam and cell.exam.identity) for cell in first]
    identity = [definition, margins, cells, [asdict(arm.diagnostics) for arm in record.arms if arm.diagnostics]]
    earlier = store.runs_of(parent_key(record, identity))
    if earlier and int(earlier[0].data.tags.get("seeds", 0)) > record.definition.seeds:
        return [*identity, record.definition.seeds]
    return identity


def _time_left(waiting: Sequence[CellRecord], seconds: Mapping[str, list[float]], at_once: int) -> str:
    """An arm that has not run yet is taken to be like the others."""
    overall = list(itertools.chain(*seconds.values()))
    left = sum(fmean(seconds.get(cell.arm) or overall) for cell in waiting) / min(at_once, len(waiting))
    return f"about {left / 60:.0f} min left" if left > 100 else f"about {left:.0f} s left"


def _unfinished(store: Store, record: AblationRecord, jobs: Sequence[Job]) -> list[Job]:
    """The jobs that have something left to train or to measure. The cells that are trained get their run's id."""
    finished = {
        run.data.tags["key"]: run
        for snapshot_hash in {job.cell.snapshot.manifest.hash for job in jobs}
        for run in store.search(f"tags.snapshot_hash = '{snapshot_hash}' and attributes.status = 'FINISHED'")[::-1]
    }
    unfinished, examiner = [], Examiner()
    for cell, job in zip(record.cells, jobs, strict=True):
        run = finished.get(cell.key)
        cell.run_id = run.info.run_id if run else None
        if run and not is_reproduced(job.cell, run.info.run_id):
            run = cell.run_id = None
        if not run or examiner.lacks(run, job.cell.exam, job.wanted):
            unfinished.append(job)
    return unfinished


def _longest_first(jobs: Sequence[Job], seconds: Mapping[str, list[float]]) -> Iterator[Job]:
    """Within a seed, by the times so far, so that the workers end together. An arm not yet timed goes first."""
    waiting = list(jobs)
    while waiting:
        job = min(waiting, key=lambda job: (job.cell.config.seed, -fmean(seconds.get(job.tags["arm"]) or [math.inf])))
        waiting = [other for other in waiting if other is not job]
        yield job


def _run_missing(store: Store, parent: ActiveRun, record: AblationRecord, jobs: Sequence[Job], engine: Engine) -> None:
    jobs = [
        replace(job, tags={**job.tags, PARENT_TAG: parent.id, member_tag(parent.id): job.tags["arm"]})
        for job in _unfinished(store, record, jobs)
    ]
    save_record(parent, record)
    label_cells(store, parent.id, record)
    waiting = {job.number: record.cells[job.number] for job in jobs}
    total, seconds = len(record.cells), defaultdict[str, list[float]](list)
    to_train = sum(not cell.run_id for cell in waiting.values())
    folds = f" × {record.definition.folds} folds" if record.definition.folds else ""
    to_measure = f", and {len(waiting) - to_train} more to measure" if len(waiting) > to_train else ""
    size = f"{len(record.arms)} arms × {record.definition.seeds} seeds{folds}"
    note(f"{size}: {to_train} of {total} cells to train{to_measure}")

    def record_result(result: JobResult) -> None:
        cell = waiting.pop(result.job.number)
        cell.run_id, cell.error = result.run_id, result.reason
        save_record(parent, record)
        seconds[cell.arm].append(result.seconds)
        ending = f"FAILED: {cell.error}" if cell.error else f"took {result.seconds:.0f} s"
        left = f"; {_time_left(list(waiting.values()), seconds, result.at_once)}" if waiting else ""
        note(f"[{total - len(waiting)}/{total}] {cell.arm}, seed {cell.seed} {ending}{left}")

    run_jobs(_longest_first(jobs, seconds), engine, record_result)


class CellsFailed(UserError):
    """Raised once the other cells have run. The parent run is FAILED, and can be reported."""

    def __init__(self, record: AblationRecord, parent_id: str) -> None:
        failed = [f"\n  {cell.arm}, seed {cell.seed}: {cell.error}" for cell in record.cells if cell.error]
        super().__init__(f"{len(failed)} of {len(record.cells)} cells failed:{''.join(failed)}")
        self.parent_id, self.any_finished = parent_id, len(failed) < len(record.cells)


def ablate(
    reference: str | Mapping[str, Any],
    words: Sequence[str],
    workers: Workers = Workers(),  # noqa: B008
    command: str | None = None,
) -> str:
    """Run a study, and return its parent run's id. `command` repeats it, if `ablate` does not."""
    with open_engine(workers, side_by_side=True) as engine:
        planner = Planner(engine.hardware)
        record, jobs = _plan(reference, words, planner)
        record.command = command or record.command
        for snapshot in planner.snapshots.values():
            note(f"Snapshot {snapshot.manifest.label}")
        store = open_store()
        with store_errors(), parent_run(store, record, _identity(store, record), words) as parent:
            parent.set_tags({"seeds": str(record.definition.seeds)})
            _run_missing(store, parent, record, jobs, engine)
            if any(cell.error for cell in record.cells):
                raise CellsFailed(record, parent.id)
    return parent.id
