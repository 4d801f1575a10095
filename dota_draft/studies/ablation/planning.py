"""From an ablation's definition to its arms and their cells, each checked before any trains."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dota_draft.data.snapshot import SIMULATED, Manifest, rows_in
from dota_draft.draft.nicknames import find_hero
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.breakdowns import BREAKDOWNS, breakdown_column
from dota_draft.evaluation.measures import measurements_for
from dota_draft.home import searched_recipe
from dota_draft.runs.cell import Cell
from dota_draft.runs.compose import compose, expand
from dota_draft.runs.keys import digest
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job
from dota_draft.studies.ablation.contrasts import arm_name, contrasts
from dota_draft.studies.definition import MAX_RUNS, Ablation, load
from dota_draft.studies.record import AblationRecord, Arm, CellRecord, repeat_command
from dota_draft.words import as_words, key_of, merged, section_of, value_of

Spelt = dict[str, tuple[dict[str, str], list[str]]]  # each arm's grid levels and overrides, by its name


def _levels(words: Sequence[str]) -> dict[str, str]:
    return {key_of(word): value_of(word) for word in words}


def judged_cell(words: Sequence[str], planner: Planner) -> Cell:
    config = compose(words)
    if config.selection.refit:
        raise UserError("A study cannot judge refit=true, which trains on the validation matches. Refit the winner.")
    return planner.prepare(config)


def over_settings(settings: Mapping[str, Any], words: Sequence[str]) -> list[str]:
    """A study's shared `settings`, overridden by `words`. Naming real matches drops its `simulation` settings."""
    shared = as_words(settings)
    if any(key_of(word) == "snapshot" and value_of(word) != SIMULATED for word in words):
        shared = [word for word in shared if section_of(word) != "simulation"]
    return merged(shared, words)


def _spell_arms(study: Ablation, words: Sequence[str]) -> Spelt:
    """On the command line, a list of values or a key of the grid sets an axis."""
    axes = {key_of(key): [as_words({key: value})[0] for value in values] for key, values in study.grid.items()}
    levels, shared = list(itertools.chain(*axes.values())), []
    for word in words:
        values = [run[0] for run in expand([word])]
        if len(values) > 1 or key_of(word) in axes:
            axes[key_of(word)] = values
        else:
            shared.append(word)
    if (math.prod(map(len, axes.values())) + len(study.arms)) * study.starting_seeds * (study.folds or 1) > MAX_RUNS:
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
        raise UserError(f"'{study.name}' has no arms. Give it a grid or named arms: see docs/reference/studies.md.")
    keys = {key_of(word) for _, overrides in arms.values() for word in overrides}
    if "seed" in keys:
        raise UserError("A study sets each run's seed itself. Give the number of seeds, as in seeds=5.")
    if keys & {"fold", "folds"}:
        raise UserError("All arms share their folds. Give their number as a key of the study, as in folds=5.")
    return arms


def _composed(words: Sequence[str], seed: int, study: Ablation, planner: Planner) -> Cell:
    first_fold = [f"folds={study.folds}", "fold=0"] if study.folds else []
    return judged_cell([*words, *first_fold, f"seed={seed}"], planner)


def _copied(cell: Cell, seed: int, fold: int | None) -> Cell:
    changes = as_words({"seed": seed} if fold is None else {"fold": fold, "seed": seed})
    selection = replace(cell.config.selection, fold=fold)
    return cell.changed(seed=seed, selection=selection, overrides=merged(cell.config.overrides, changes))


def _with_code_of(first: Cell, cell: Cell) -> Cell:
    """Keep the first round's code version.

    Training may change a user's globals, which would change later rounds' keys.
    """
    vars(cell).update({name: getattr(first, name) for name in ("code_version", "_teaching_version")})
    return cell


@contextmanager
def _naming(arm: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Arm '{arm}': {error}") from None


def _opening_cells(words: Sequence[str], study: Ablation, planner: Planner) -> list[Cell]:
    """An arm's first two seeds, which show whether any setting follows `${seed}`."""
    seeds = range(study.first_seed, study.first_seed + study.starting_seeds)[:2]
    cells = [_composed(words, seed, study, planner) for seed in seeds]
    if cells[-1].snapshot is not cells[0].snapshot:
        raise UserError("Its matches depend on the seed, but all seeds of an arm need the same snapshot. Name one.")
    return cells


def _sample_hash(cell: Cell) -> str:
    """Equal for cells that train on the same matches, whatever settings chose them."""
    kept = cell.ancestor.kept
    rows = rows_in(cell.rows[0]) if kept is None else np.flatnonzero(kept)
    return digest(cell.snapshot.manifest.hash, hashlib.sha256(rows.data).hexdigest())


class Plan:
    """A study's record, and a job for each of its cells. Every cell is checked as it is added, before it trains."""

    def __init__(self, record: AblationRecord, opening: Mapping[str, Sequence[Cell]], planner: Planner) -> None:
        self.record, self.jobs = record, list[Job]()
        self._opening, self._planner, self._evaluator = opening, planner, Evaluator()

    def add_seeds(self, totals: Mapping[str, int]) -> list[Job]:
        """Raise each arm to its total number of seeds, and return the new jobs.

        Seeds are the outer loop, so a study cut short is still balanced.
        """
        given, known = self.record.seeds_by_arm, len(self.jobs)
        for place, arm in itertools.product(range(max(totals.values(), default=0)), self.record.arms):
            if given.get(arm.name, 0) <= place < totals.get(arm.name, 0):
                with _naming(arm.name):
                    cells = self._folds(arm, self.record.definition.first_seed + place)
                for cell in cells:
                    self._add(arm.name, cell)
        return self.jobs[known:]

    def _folds(self, arm: Arm, seed: int) -> list[Cell]:
        """The cells of one seed. Composing is slow, so they copy the first seed's unless a setting uses `${seed}`."""
        study, first, second = self.record.definition, self._opening[arm.name][0], self._opening[arm.name][-1]
        alike = second.config == _copied(first, second.config.seed, first.config.selection.fold).config
        cell = first if alike else _composed(arm.overrides, seed, study, self._planner)
        folds = range(study.folds) if study.folds else [None]
        return [self._planner.checked(_with_code_of(first, _copied(cell, seed, fold))) for fold in folds]

    def _add(self, arm: str, cell: Cell) -> None:
        study = self.record.definition
        measurements = measurements_for(study.measures, cell.config.diagnostics, study.by)
        for measurement in measurements:
            self._evaluator.code(measurement)  # raises for a function that is not there
        self.record.cells.append(
            CellRecord(arm=arm, seed=cell.config.seed, key=cell.key, eval_set=cell.eval_set, sample=_sample_hash(cell))
        )
        self.jobs.append(Job(cell, len(self.jobs), {"study": study.name, "arm": arm}, measurements))


def _check_settings_apply(arms: Sequence[Arm], cells: Mapping[str, Sequence[Cell]]) -> None:
    """Refuse arms that differ only in an unused setting, since the report would say that it makes no difference."""
    for one, other in itertools.combinations(arms, 2):
        first, second = cells[one.name][0], cells[other.name][0]
        differing = set(map(section_of, {*one.overrides} ^ {*other.overrides}))
        if first.key == second.key and (unused := differing.intersection(first.config.unused)):
            raise UserError(
                f"Arms '{one.name}' and '{other.name}' are the same model: arch={first.config.choices['arch']} fits "
                f"itself, and has no {min(unused)}. Make it one named arm, outside that axis."
            )


def plan(given: str | Mapping[str, Any], words: Sequence[str], planner: Planner, spelt: Spelt | None = None) -> Plan:
    """Plan the first seeds of every arm. `spelt`, if given, replaces the definition's arms."""
    study, overrides = load(Ablation, given, words)
    arms, by_arm, judges = [], {}, dict[str, Manifest]()
    for name, (levels, own_words) in (_spell_arms(study, overrides) if spelt is None else spelt).items():
        with _naming(name):
            by_arm[name] = _opening_cells(own_words, study, planner)
        first = by_arm[name][0]
        for by in set(study.by) - set(BREAKDOWNS):
            breakdown_column(first.eval_snapshot.matches, by)  # raises for one that these matches do not have
        if study.movers and find_hero(study.movers) not in first.matches.heroes:
            raise UserError(f"Arm '{name}' trains on no game of {study.movers}. Name another enemy with movers=HERO.")
        # The same matches under two names are one snapshot, which goes by the first name.
        judge = judges.setdefault(first.eval_set.snapshot_hash, first.eval_snapshot.manifest)
        arm = Arm(
            name=name,
            levels=levels,
            overrides=own_words,
            snapshot=judge.name,
            snapshot_hash=judge.hash,
            tuned=name in study.tuned or searched_recipe(first.config.choices["recipe"]).exists(),
            diagnostics=first.config.diagnostics,
        )
        arms.append(arm)
    _check_settings_apply(arms, by_arm)
    if strays := set(study.tuned) - by_arm.keys():
        raise unknown("arm", min(strays), by_arm)
    if not contrasts(study, arms) and study.sequential:  # it raises for a contrast that cannot be made
        raise UserError(f"'{study.name}' compares no arms, so seeds=auto has nothing to decide. Give seeds=3.")
    cells = [opening[0] for opening in by_arm.values()]
    if len({(cell.eval_set.snapshot_hash, cell.eval_set.split) for cell in cells}) > len(judges):
        raise UserError("Arms that are judged on one snapshot must share their eval_split.")
    command = repeat_command("ablate", given, words, cells)
    labels = {judge.name: judge.label for judge in judges.values()}
    record = AblationRecord(command=command, snapshots=labels, definition=study, arms=arms, cells=[])
    planned = Plan(record, by_arm, planner)
    planned.add_seeds(dict.fromkeys(by_arm, study.starting_seeds))
    return planned
