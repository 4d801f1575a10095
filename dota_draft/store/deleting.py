"""`dota-draft delete`: work out what would go and what depends on it, and then remove it."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dota_draft.data.snapshot import read_manifest, snapshot_names, snapshots_folder
from dota_draft.errors import UserError
from dota_draft.home import searched_recipe
from dota_draft.models.card import read_card
from dota_draft.store.client import open_store, store_errors
from dota_draft.store.finding import local_models
from dota_draft.store.lifecycle import existing_store
from dota_draft.store.paths import teacher_file
from dota_draft.store.record import PARENT_TAG, RunRecord
from dota_draft.store.selecting import SHORTEST_ID, members, studies_in
from dota_draft.words import listed

_BUILT_ON = ("init_from", "history", "refit_of", "built_from")  # the settings and tags that name earlier runs
_START_OF_ID = re.compile(rf"\b[0-9a-f]{{{SHORTEST_ID},32}}\b")
_READ = (*_BUILT_ON, PARENT_TAG, "target_key", "snapshot_hash", "eval_snapshot")


@dataclass
class Deletion:
    """Runs and studies are listed by id, and snapshots by name. The other fields hold sentences for the user."""

    runs: list[str] = field(default_factory=list)
    studies: list[str] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)
    teachers: list[str] = field(default_factory=list)  # the target keys that no other run has
    goes: list[str] = field(default_factory=list)
    stays: list[str] = field(default_factory=list)
    depends: list[str] = field(default_factory=list)
    deleted: bool = False


def _short_ids(run_ids: Sequence[str]) -> str:
    return listed([run_id[:8] for run_id in run_ids])


def _earlier_runs(run: RunRecord) -> tuple[str, ...]:
    """The id prefixes of the runs that it builds on. A setting gives a prefix, or a model's path."""
    stored = run.params | run.tags
    return tuple(_START_OF_ID.findall(" ".join(stored.get(name, "") for name in _BUILT_ON)))


class _Home:
    """What is here, and what needs what."""

    def __init__(self, advisor: Path | None, is_pinned: bool) -> None:
        self.advisor, self.is_pinned = advisor, is_pinned
        self.runs: dict[str, RunRecord] = {}
        self.studies: dict[str, RunRecord] = {}
        self.members: dict[str, set[str]] = {}  # by study
        if store := existing_store():
            self.studies = {study.id: study for study in studies_in(store)}
            self.runs = {run.id: run for kind in ("train", "imported") for run in store.runs(kind=kind, only=_READ)}
            self.members = {study.id: members(store, study) for study in self.studies.values()}
        self.built_on = {run_id: named for run_id, run in self.runs.items() if (named := _earlier_runs(run))}

    def find(self, thing: str) -> tuple[str, str]:
        """Its kind, and its id or name."""
        kind, _, name = thing.rpartition(":")
        named = [study for study, parent in self.studies.items() if parent.study == name]
        by_id = len(name) >= SHORTEST_ID and not named
        found = [("study", study) for study in self.studies if study in named or (by_id and study.startswith(name))]
        found += [("run", run) for run in self.runs if len(name) >= SHORTEST_ID and run.startswith(name)]
        found += [("snapshot", snapshot) for snapshot in snapshot_names() if snapshot == name]
        found = [each for each in found if kind in ("", each[0])]
        if not found:
            raise UserError(
                f"'{thing}' is not a run, study or snapshot. The commands runs, studies and snapshots list them."
            )
        if len(found) > 1:
            choices = [f"{kind}:{name if kind == 'snapshot' else name[:8]}" for kind, name in found]
            raise UserError(f"'{thing}' fits several things. Name one of: {listed(choices, most=12)}.")
        return found[0]

    def made_by(self, study: str) -> list[str]:
        return [run_id for run_id, run in self.runs.items() if run.parent_id == study]

    def users_of(self, run_id: str, plan: Deletion, going: set[str]) -> Iterator[str]:
        """Why the run is still needed by things that stay. Each reason completes a sentence that begins with `it`."""
        if self.advisor and self.advisor.stem == run_id:
            yield "is the pinned model" if self.is_pinned else "is the advisor"
        for study, listed_runs in self.members.items():
            if run_id in listed_runs and study not in plan.studies:
                yield f"is in the study {self.studies[study].label}"
        if later := [other for other, ids in self.built_on.items() if other not in going and run_id.startswith(ids)]:
            yield f"was built on by {_short_ids(later)}"


def _plan_runs(here: _Home, plan: Deletion) -> None:
    """A named run is always deleted. A run that only belongs to a named study stays if anything else needs it."""
    named = list(plan.runs)
    going = {*named, *(run_id for study in plan.studies for run_id in here.made_by(study))}
    while needed := {run_id for run_id in going - set(named) if any(here.users_of(run_id, plan, going))}:
        going -= needed  # and then what these were built on is needed too
    for run_id in named:
        plan.goes.append(f"The run {here.runs[run_id].label}, with its model and measurements")
        plan.depends += [f"Run {run_id[:8]} {use}." for use in here.users_of(run_id, plan, going)]
    for study in plan.studies:
        own, kept = here.made_by(study), dict[str, list[str]]()
        plan.goes.append(f"The study {here.studies[study].label}, its report and {len(going & set(own))} of its runs")
        for run_id in sorted({*own, *here.members[study] & here.runs.keys()} - going):
            reason = next(here.users_of(run_id, plan, going), "was made by another command")
            kept.setdefault(reason, []).append(run_id)
        plan.stays += [f"{_short_ids(runs)}: {'each' if runs[1:] else 'it'} {why}" for why, runs in kept.items()]
        if searched_recipe(name := here.studies[study].study).exists():
            plan.stays.append(f"The recipes of '{name}' in {searched_recipe(name).parent}")
    plan.runs = [run_id for run_id in here.runs if run_id in going]


def _plan_teachers(here: _Home, plan: Deletion) -> None:
    in_use = {here.runs[run_id].target_key for run_id in here.runs.keys() - plan.runs}
    stored = {key for run_id in plan.runs if teacher_file(key := here.runs[run_id].target_key).exists()}
    plan.teachers = sorted(stored - in_use)
    if plan.teachers:
        plan.goes.append(f"Fitted teachers that no other run shares: {len(plan.teachers)}")
    if stored & in_use:
        plan.stays.append(f"Fitted teachers that other runs share: {len(stored & in_use)}")


def _plan_snapshot(here: _Home, plan: Deletion, name: str) -> None:
    try:
        manifest = read_manifest(name)
    except UserError:
        plan.goes.append(f"The damaged snapshot {name}")
        return
    plan.goes.append(f"The snapshot {manifest.label}")
    going = {*plan.runs, *plan.studies}
    staying = {run_id: run for run_id, run in (here.runs | here.studies).items() if run_id not in going}
    trained = [run_id for run_id, run in staying.items() if run.snapshot_hash == manifest.hash]
    judged = [run_id for run_id, run in staying.items() if name in run.snapshots]
    judged += [run_id for run_id, run in staying.items() if run.params.get("eval_snapshot") == name]
    _refuse_running([staying[run_id] for run_id in (*trained, *judged)])
    if trained:
        plan.depends.append(f"Trained on '{name}', and can no longer be measured on it: {_short_ids(trained)}.")
    for study in here.studies.keys() & judged:
        plan.depends.append(f"The study {here.studies[study].label} will have only its stored records.")
    if heirs := [run_id for run_id in _built_on_a_model_of(here, manifest.hash) if run_id not in plan.runs]:
        plan.depends.append(
            f"Built on a model of '{name}', whose line-ups can no longer be checked: {_short_ids(heirs)}."
        )


def _stands_alone(run: RunRecord) -> bool:
    return not (run.settings.get("init_from") or run.settings.get("history") or run.built_from)


def _built_on_a_model_of(here: _Home, snapshot_hash: str) -> Iterator[str]:
    for path in local_models():
        if path.stem in here.runs and _stands_alone(here.runs[path.stem]):
            continue
        with suppress(UserError):  # a damaged model builds on nothing
            if any(ancestor.snapshot_hash == snapshot_hash for ancestor in read_card(path).lineage[:-1]):
                yield path.stem


def _refuse_running(runs: Sequence[RunRecord]) -> None:
    for run in runs:
        if run.status == "RUNNING":
            raise UserError(f"{run.label} is still running. Stop its command first.")


def _plan(here: _Home, things: Sequence[str]) -> Deletion:
    plan = Deletion()
    for kind, name in dict.fromkeys(map(here.find, things)):
        {"run": plan.runs, "study": plan.studies, "snapshot": plan.snapshots}[kind].append(name)
    _plan_runs(here, plan)
    _refuse_running([*map(here.runs.__getitem__, plan.runs), *map(here.studies.__getitem__, plan.studies)])
    _plan_teachers(here, plan)
    for name in plan.snapshots:
        _plan_snapshot(here, plan, name)
    return plan


def _carry_out(here: _Home, plan: Deletion) -> None:
    """A study goes after its runs, so that a deletion which is cut short can be repeated."""
    for key in plan.teachers:
        teacher_file(key).unlink(missing_ok=True)
    for run_id in plan.runs:
        open_store().remove_run(run_id)
    for study in plan.studies:
        for kept in set(here.made_by(study)) - set(plan.runs):
            open_store().client.delete_tag(kept, PARENT_TAG)
        open_store().remove_run(study)
    for name in plan.snapshots:
        leaving = (snapshots_folder() / name).rename(snapshots_folder() / f".{name}.deleted")  # whole or absent
        if leaving.is_symlink():
            leaving.unlink()
        else:
            shutil.rmtree(leaving)
    plan.deleted = True


@store_errors()
def delete(
    things: Sequence[str], dry_run: bool, advisor: Path | None, is_pinned: bool, let_go: Callable[[Deletion], None]
) -> Deletion:
    """`let_go` is called before anything goes, to drop what refers to it from outside the store."""
    plan = _plan(here := _Home(advisor, is_pinned), things)
    if not dry_run:
        if store := existing_store():
            store.require_writable()
        let_go(plan)
        _carry_out(here, plan)
    return plan
