"""`dota-draft ablate`: every arm of a study × seeds, training and measuring only what the store lacks."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from dota_draft.errors import UserError
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job, is_reproduced
from dota_draft.runs.workers.jobs import JobResult
from dota_draft.runs.workers.settings import Workers
from dota_draft.runs.workers.spread import Engine, open_engine, run_jobs
from dota_draft.store.client import Store, open_store
from dota_draft.store.lifecycle import ActiveRun
from dota_draft.store.links import member_tag
from dota_draft.store.record import PARENT_TAG
from dota_draft.store.selecting import STUDY_FILE
from dota_draft.studies.ablation.pairing import PairedArms, View
from dota_draft.studies.ablation.planning import Plan, Spelt, plan
from dota_draft.studies.ablation.rounds import next_round
from dota_draft.studies.definition import AUTO, MAX_RUNS
from dota_draft.studies.labels import label_cells
from dota_draft.studies.record import AblationRecord, CellRecord, Stop, parent_key, parent_run, save_record
from dota_draft.studies.wording import by_reason, duration
from dota_draft.terminal import note
from dota_draft.words import listed


def _identity(store: Store, record: AblationRecord) -> Any:
    """What a repeated command must share to continue the same parent run. It may add seeds, but never drop any."""
    definition = record.definition.model_dump(include={"measures", "by", "baseline", "contrasts"})
    margins = record.definition.margin, record.definition.advice_margin
    first = [cell for cell in record.cells if cell.seed == record.definition.first_seed]
    cells = [(cell.arm, cell.key, cell.eval_set.identity) for cell in first]
    identity = [definition, margins, cells, [asdict(arm.diagnostics) for arm in record.arms]]
    if record.definition.sequential:
        return [*identity, AUTO]
    earlier = store.runs(key=parent_key(record, identity))
    if earlier and earlier[0].seeds > record.definition.starting_seeds:
        return [*identity, record.definition.seeds]
    return identity


def _time_left(waiting: Sequence[CellRecord], seconds: Mapping[str, list[float]], at_once: int) -> str:
    """An arm that has not run yet is taken to be like the others."""
    overall = list(itertools.chain(*seconds.values()))
    left = sum(fmean(seconds.get(cell.arm) or overall) for cell in waiting) / min(at_once, len(waiting))
    return f"about {duration(left)} left"


def unfinished_jobs(store: Store, record: AblationRecord, jobs: Sequence[Job]) -> list[Job]:
    """The jobs that have something left to train or to measure. The cells that are trained get their run's id."""
    finished = store.finished_by_key({job.cell.key for job in jobs})
    unfinished, evaluator = [], Evaluator()
    for job in jobs:
        cell = record.cells[job.number]
        run = finished.get(cell.key)
        run = run if run and is_reproduced(job.cell, run.id) else None
        cell.run_id = run.id if run else None
        if not run or evaluator.lacks(run, job.cell.eval_set, job.wanted):
            unfinished.append(job)
    return unfinished


def _longest_first(jobs: Sequence[Job], seconds: Mapping[str, list[float]]) -> Iterator[Job]:
    """Within a seed, the slowest arms so far go first, so that workers finish together. Untimed arms go before them."""
    waiting = list(jobs)
    while waiting:
        job = min(waiting, key=lambda job: (job.cell.config.seed, -fmean(seconds.get(job.tags["arm"]) or [math.inf])))
        waiting = [other for other in waiting if other is not job]
        yield job


def _run_missing(store: Store, parent: ActiveRun, record: AblationRecord, jobs: Sequence[Job], engine: Engine) -> None:
    jobs = [
        replace(job, tags={**job.tags, PARENT_TAG: parent.id, member_tag(parent.id): job.tags["arm"]})
        for job in unfinished_jobs(store, record, jobs)
    ]
    save_record(parent, record)
    parent.set_tags({"seeds": str(max(record.seeds_by_arm.values()))})
    label_cells(store, parent.id, record)
    waiting = {job.number: record.cells[job.number] for job in jobs}
    total, seconds = len(record.cells), defaultdict[str, list[float]](list)
    to_train = sum(not cell.run_id for cell in waiting.values())
    to_measure = f", and {len(waiting) - to_train} more to measure" if len(waiting) > to_train else ""
    note(f"{record.size}: {to_train} of {total} cells to train{to_measure}")
    spent, started, told = record.seconds, time.monotonic(), set[tuple[str, str]]()

    def record_result(result: JobResult) -> None:
        cell = waiting.pop(result.job.number)
        cell.run_id, cell.error = result.run_id, result.reason
        record.seconds = spent + time.monotonic() - started
        save_record(parent, record)
        seconds[cell.arm].append(result.seconds)
        left = f"; {_time_left(list(waiting.values()), seconds, result.at_once)}" if waiting else ""
        ending = f"took {result.seconds:.0f} s{left}"
        if cell.error:
            ending = f"FAILED in the same way{left}" if (cell.arm, cell.error) in told else f"FAILED: {cell.error}"
            told.add((cell.arm, cell.error))
        note(f"[{total - len(waiting)}/{total}] {cell.arm}, seed {cell.seed} {ending}")

    run_jobs(_longest_first(jobs, seconds), engine, record_result)


def _carry_on(store: Store, parent: ActiveRun, planned: Plan) -> None:
    """Restore the seeds and elapsed time of an earlier command.

    If its record is incomplete, its rounds are judged again.
    """
    with suppress(ValueError):
        earlier = AblationRecord.model_validate(store.read_json(parent.id, STUDY_FILE))
        planned.add_seeds(earlier.seeds_by_arm)
        planned.record.seconds = earlier.seconds


def _next_seeds(store: Store, record: AblationRecord) -> dict[str, int] | Stop | None:
    """None if failed cells or undefined measures have left nothing to judge."""
    study, failed = record.definition, {cell.arm for cell in record.cells if cell.error}
    if len(failed) == len(record.arms) or not (arms := PairedArms(store, record, None, View())).planned:
        return None
    margins = [arms.margin(each.measure) for each in arms.planned]
    most_seeds = MAX_RUNS // (len(record.arms) * (study.folds or 1))
    totals = next_round(arms.planned, margins, record.seeds_by_arm, most_seeds, failed)
    if isinstance(totals, dict) and study.minutes and record.seconds >= 60 * study.minutes:
        return "minutes"
    return totals


def _run_rounds(store: Store, parent: ActiveRun, planned: Plan, engine: Engine) -> None:
    record = planned.record
    _carry_on(store, parent, planned)
    _run_missing(store, parent, record, planned.jobs, engine)
    while isinstance(outcome := _next_seeds(store, record), dict):
        note(f"Comparisons are still open. More seeds for {listed(list(outcome), most=4)}")
        _run_missing(store, parent, record, planned.add_seeds(outcome), engine)
    record.stopped = None if any(cell.error for cell in record.cells) else outcome
    save_record(parent, record)


class CellsFailed(UserError):
    """Raised once the other cells have run. The parent run is FAILED, and can be reported."""

    def __init__(self, record: AblationRecord, parent_id: str) -> None:
        failed = [(cell.arm, cell.seed, cell.error) for cell in record.cells if cell.error]
        lines = "".join(f"\n  {arm}, {seeds}: {error}" for arm, seeds, error in by_reason(failed))
        super().__init__(f"{len(failed)} of {len(record.cells)} cells failed:{lines}")
        self.parent_id, self.any_finished = parent_id, len(failed) < len(record.cells)


def ablate(
    given: str | Mapping[str, Any],
    words: Sequence[str],
    workers: Workers | None = None,
    command: str | None = None,
    spelt: Spelt | None = None,
) -> str:
    """Run a study, and return its parent run's id. `command` is the command that repeats it, if not `ablate`."""
    with open_engine(workers or Workers(), side_by_side=True) as engine:
        planner = Planner(engine.hardware)
        planned = plan(given, words, planner, spelt)
        record = planned.record
        record.command = command or record.command
        for snapshot in planner.snapshots.values():
            note(f"Snapshot {snapshot.manifest.label}")
        store = open_store()
        with parent_run(store, record, _identity(store, record), words) as parent:
            if record.definition.sequential:
                _run_rounds(store, parent, planned, engine)
            else:
                _run_missing(store, parent, record, planned.jobs, engine)
            if any(cell.error for cell in record.cells):
                raise CellsFailed(record, parent.id)
    return parent.id
