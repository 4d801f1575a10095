"""`dota-draft delete`: what would go, what depends on it, and then its going."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dota_draft.advisor.choice import current_advisor, readable_cards
from dota_draft.advisor.preferences import pin_model, pinned_model
from dota_draft.data.snapshot import read_manifest, snapshot_names, snapshots_folder
from dota_draft.errors import UserError
from dota_draft.home import searched_recipe
from dota_draft.housekeeping.listing import members
from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.store.library import StoredRun
from dota_draft.store.lifecycle import close_dead_runs
from dota_draft.store.paths import has_store, local_model
from dota_draft.studies.loading import parents_in
from dota_draft.studies.record import PARENT_TAG
from dota_draft.studies.report import report_folder, shows
from dota_draft.studies.report.files import remove_report
from dota_draft.studies.wording import listed

_SHORTEST_ID = 4


@dataclass
class Deletion:
    """Runs and studies are by id, and snapshots by name. The rest are sentences."""

    runs: list[str] = field(default_factory=list)
    studies: list[str] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)
    teachers: list[str] = field(default_factory=list)  # the target keys that no other run has
    goes: list[str] = field(default_factory=list)
    stays: list[str] = field(default_factory=list)
    depends: list[str] = field(default_factory=list)
    deleted: bool = False


def _label(run: StoredRun) -> str:
    return f"{run.info.run_id[:8]} ({run.info.run_name})"


def _short_ids(run_ids: Sequence[str]) -> str:
    return listed([run_id[:8] for run_id in run_ids])


def _teacher_file(store: Store, target_key: str) -> Path:
    return store.folder / "targets" / f"{target_key}.safetensors"


def remove_run(store: Store, run: StoredRun) -> None:
    """MLflow only hides a deleted run, so its files go too. If it is ever restored, it must not count as finished."""
    run_id = run.info.run_id
    store.client.set_tag(run_id, "reason", "Its files were removed by dota-draft delete.")
    store.end_run(run_id, "KILLED")
    store.client.delete_run(run_id)
    local_model(run_id).unlink(missing_ok=True)
    store.checkpoint(run_id).unlink(missing_ok=True)
    store.artifacts(run).delete_artifacts()


class _Home:
    """What is here, and what needs what."""

    def __init__(self) -> None:
        self.runs: dict[str, StoredRun] = {}
        self.studies: dict[str, StoredRun] = {}
        self.members: dict[str, set[str]] = {}  # by study
        if has_store():
            close_dead_runs(store := open_store())
            self.studies = {parent.info.run_id: parent for parent in parents_in(store)}
            ours = store.search("tags.kind LIKE '%'")
            self.runs = {run.info.run_id: run for run in ours if run.info.run_id not in self.studies}
            self.members = {study: members(store, parent) for study, parent in self.studies.items()}
        self.advisor = current_advisor()

    def find(self, thing: str) -> tuple[str, str]:
        """Its kind, and its id or name."""
        kind, _, name = thing.rpartition(":")
        named = [study for study, parent in self.studies.items() if parent.data.tags["study"] == name]
        by_id = len(name) >= _SHORTEST_ID and not named
        found = [("study", study) for study in self.studies if study in named or (by_id and study.startswith(name))]
        found += [("run", run) for run in self.runs if len(name) >= _SHORTEST_ID and run.startswith(name)]
        found += [("snapshot", snapshot) for snapshot in snapshot_names() if snapshot == name]
        found = [each for each in found if kind in ("", each[0])]
        if not found:
            raise UserError(
                f"'{thing}' is no run, study or snapshot here. The verbs runs, studies and snapshots list them."
            )
        if len(found) > 1:
            choices = [f"{kind}:{name if kind == 'snapshot' else name[:8]}" for kind, name in found]
            raise UserError(f"'{thing}' fits several things. Name one of: {listed(choices, most=12)}.")
        return found[0]

    def made_by(self, study: str) -> list[str]:
        return [run_id for run_id, run in self.runs.items() if run.data.tags.get(PARENT_TAG) == study]

    def builds_on(self, run: StoredRun, earlier: str) -> bool:
        """A setting names a run by the start of its id, or by its model's path."""
        named = f"{run.data.params.get('init_from')} {run.data.params.get('history')} {run.data.tags.get('refit_of')}"
        return any(map(earlier.startswith, re.findall(rf"\b[0-9a-f]{{{_SHORTEST_ID},32}}\b", named)))

    def users_of(self, run_id: str, plan: Deletion, going: set[str]) -> Iterator[str]:
        """What stays and needs the run, each in words that follow `it`."""
        if self.advisor and self.advisor.stem == run_id:
            yield "is the pinned model" if pinned_model() else "is the advisor"
        for study, listed_runs in self.members.items():
            if run_id in listed_runs and study not in plan.studies:
                yield f"is in the study {_label(self.studies[study])}"
        if later := [other for other, run in self.runs.items() if other not in going and self.builds_on(run, run_id)]:
            yield f"was built on by {_short_ids(later)}"


def _plan_runs(here: _Home, plan: Deletion) -> None:
    """A run that is named goes, whatever needs it. One that only belongs to a study stays if anything else does."""
    named = list(plan.runs)
    going = {*named, *(run_id for study in plan.studies for run_id in here.made_by(study))}
    while needed := {run_id for run_id in going - set(named) if any(here.users_of(run_id, plan, going))}:
        going -= needed  # and then what these were built on is needed too
    for run_id in named:
        plan.goes.append(f"The run {_label(here.runs[run_id])}, with its model and measurements")
        plan.depends += [f"Run {run_id[:8]} {use}." for use in here.users_of(run_id, plan, going)]
    for study in plan.studies:
        own, kept = here.made_by(study), dict[str, list[str]]()
        plan.goes.append(f"The study {_label(here.studies[study])}, its report and {len(going & set(own))} of its runs")
        for run_id in sorted({*own, *here.members[study] & here.runs.keys()} - going):
            reason = next(here.users_of(run_id, plan, going), "was made by another command")
            kept.setdefault(reason, []).append(run_id)
        plan.stays += [f"{_short_ids(runs)}: {'each' if runs[1:] else 'it'} {why}" for why, runs in kept.items()]
        if searched_recipe(name := here.studies[study].data.tags["study"]).exists():
            plan.stays.append(f"The recipes of '{name}' in {searched_recipe(name).parent}")
    plan.runs = [run_id for run_id in here.runs if run_id in going]


def _plan_teachers(here: _Home, plan: Deletion) -> None:
    keys = {run_id: run.data.tags.get("target_key") for run_id, run in here.runs.items()}
    going = set(plan.runs)
    in_use = {key for run_id, key in keys.items() if run_id not in going}
    stored = {key for run_id in going if (key := keys[run_id]) and _teacher_file(open_store(), key).exists()}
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
    staying = {
        run_id: run for run_id, run in (here.runs | here.studies).items() if run_id not in plan.runs + plan.studies
    }
    trained = [run_id for run_id, run in staying.items() if run.data.tags.get("snapshot_hash") == manifest.hash]
    judged = [run_id for run_id, run in staying.items() if name in run.data.tags.get("snapshots", "").split(",")]
    judged += [run_id for run_id, run in staying.items() if run.data.params.get("eval_snapshot") == name]
    _refuse_running([staying[run_id] for run_id in (*trained, *judged)])
    if trained:
        plan.depends.append(
            f"Trained on '{name}', and will advise but take no new measure there: {_short_ids(trained)}."
        )
    for study in here.studies.keys() & judged:
        plan.depends.append(f"The study {_label(here.studies[study])} will have only its stored records.")
    cards = [card for card in readable_cards(quiet=True).values() if card.run_id not in plan.runs]
    if heirs := [card.run_id for card in cards if manifest.hash in (each.snapshot_hash for each in card.lineage[:-1])]:
        plan.depends.append(
            f"Built on a model of '{name}', whose line-ups can no longer be checked: {_short_ids(heirs)}."
        )


def _refuse_running(runs: Sequence[StoredRun]) -> None:
    for run in runs:
        if run.info.status == "RUNNING":
            raise UserError(f"{_label(run)} is still running. Stop its command first.")


def _plan(here: _Home, things: Sequence[str]) -> Deletion:
    found = list(dict.fromkeys(map(here.find, things)))
    plan = Deletion()
    for kind, name in found:
        {"run": plan.runs, "study": plan.studies, "snapshot": plan.snapshots}[kind].append(name)
    _plan_runs(here, plan)
    _refuse_running([*map(here.runs.__getitem__, plan.runs), *map(here.studies.__getitem__, plan.studies)])
    _plan_teachers(here, plan)
    for name in plan.snapshots:
        _plan_snapshot(here, plan, name)
    return plan


def _remove_study(store: Store, here: _Home, study: str, kept: Sequence[str]) -> None:
    for run_id in kept:
        store.client.delete_tag(run_id, PARENT_TAG)
    remove_run(store, here.studies[study])
    if shows(folder := report_folder(here.studies[study].data.tags["study"]), study):
        remove_report(folder)
        for empty in (folder / "figures", folder / "tables", folder):
            if empty.is_dir() and not any(empty.iterdir()):
                empty.rmdir()


def _carry_out(here: _Home, plan: Deletion) -> None:
    """A study goes after its runs, so that a deletion which is cut short can be repeated."""
    if has_store():
        open_store().require_writable()
    if (pinned := pinned_model()) and pinned in map(local_model, plan.runs):
        pin_model(None)
    for key in plan.teachers:
        _teacher_file(open_store(), key).unlink(missing_ok=True)
    for run_id in plan.runs:
        remove_run(open_store(), here.runs[run_id])
    for study in plan.studies:
        _remove_study(open_store(), here, study, [run_id for run_id in here.made_by(study) if run_id not in plan.runs])
    for name in plan.snapshots:
        leaving = (snapshots_folder() / name).rename(snapshots_folder() / f".{name}.deleted")  # whole or absent
        if leaving.is_symlink():
            leaving.unlink()
        else:
            shutil.rmtree(leaving)
    plan.deleted = True


def delete(things: Sequence[str], dry_run: bool) -> Deletion:
    with store_errors():
        plan = _plan(here := _Home(), things)
        if not dry_run:
            _carry_out(here, plan)
    return plan
