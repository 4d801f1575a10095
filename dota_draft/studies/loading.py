"""From a name to a study's results, using MLflow alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter, ValidationError

from dota_draft.draft.nicknames import find_hero
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.home import groups
from dota_draft.runs.config import Judging, keys_of
from dota_draft.runs.measuring import IMPORTED_TAG
from dota_draft.studies.contrasts import arm_name
from dota_draft.studies.definition import RUNS, Ablation, validated
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.pairing import View, first_diagnostics
from dota_draft.studies.record import RECORD_ARTIFACT, AblationRecord, Arm, CellRecord, SearchRecord
from dota_draft.studies.trials import SearchResults
from dota_draft.studies.winner import best_trial, lasting_recipe
from dota_draft.terminal import note
from dota_draft.tracking.library import MlflowException, StoredRun
from dota_draft.tracking.lifecycle import close_dead_runs
from dota_draft.tracking.paths import has_store, runs_folder
from dota_draft.tracking.store import Store, open_store, store_errors
from dota_draft.words import key_of, section_of, value_of

_JUDGING = ("measures", "by", "baseline", "margin", "advice_margin")
_RECORD: TypeAdapter[AblationRecord | SearchRecord] = TypeAdapter(AblationRecord | SearchRecord)


def parents_in(store: Store) -> list[StoredRun]:
    """The parent run of every study, newest first."""
    return store.search("tags.study LIKE '%' and tags.snapshots LIKE '%'")


def find_parent(store: Store, name: str, snapshot: str | None = None) -> StoredRun:
    """Of the study of that name that ran last, or whose run id starts so."""
    parents = parents_in(store)
    named = [run for run in parents if run.data.tags["study"] == name]
    named = named or [run for run in parents if len(name) >= 4 and run.info.run_id.startswith(name)]
    if not named:
        raise unknown("study", name, {RUNS, *(run.data.tags["study"] for run in parents)})
    snapshots = {run.info.run_id: run.data.tags["snapshots"].split(",") for run in named}
    if not (named := [run for run in named if snapshot in (None, *snapshots[run.info.run_id])]):
        raise unknown(f"snapshot of '{name}':", snapshot, set().union(*snapshots.values()))
    return max(named, key=lambda run: float(run.data.tags["heartbeat"]))  # the one that ran last


def read_record(store: Store, parent: StoredRun) -> AblationRecord | SearchRecord:
    try:
        record = _RECORD.validate_python(store.read_json(parent.info.run_id, RECORD_ARTIFACT))
    except (MlflowException, OSError, ValueError):
        repeat = parent.data.tags["command"]
        raise UserError(f"Run {parent.info.run_id[:8]} has no readable {RECORD_ARTIFACT}. Repeat: {repeat}") from None
    if isinstance(record, SearchRecord) and record.held_out_matches is None:
        record.held_out_matches = _matches_that_judged(store, record)
    return record


def _matches_that_judged(store: Store, record: SearchRecord) -> int | None:
    """An older search did not store their number, but its winner's losses have it."""
    settings, winner = read_words([word for word in record.overrides if "=" in word]), best_trial(record)
    split, (snapshot,) = settings.get("eval_split", "val"), record.snapshots
    folder = f"on/{snapshot}/{split}" if "eval_snapshot" in settings else "val"
    try:
        return sum(store.read_json(str(winner.run_id), f"{folder}/losses.json")["block_sizes"]) if winner else None
    except (MlflowException, OSError, ValueError):  # its run was deleted, or imported without its records
        return None


def same_value(stored: str | None, asked: str) -> bool:
    try:
        return float(stored or "") == float(asked)
    except ValueError:
        return stored is not None and stored.lower() == asked.lower()


def _select_runs(store: Store, filters: Mapping[str, str]) -> tuple[list[StoredRun], dict[str, str]]:
    """Judged runs that are not a search's trials, newest first, and the names of their snapshots by hash."""
    runs = store.search("tags.kind = 'train' and attributes.status = 'FINISHED'")
    runs = [run for run in runs if "val/log_loss/constant" in run.data.metrics and "trial" not in run.data.tags]
    runs = [run for run in runs if run.data.params.get("folds", "None") == "None"]  # each has other held-out matches
    for key, values in filters.items():
        if key == "snapshot":
            continue
        if runs and key not in (known := {name for run in runs for name in run.data.params}):
            raise unknown("key", key, [name for name in known if not name.endswith("_target_")])
        runs = [run for run in runs if any(same_value(run.data.params.get(key), value) for value in values.split(","))]
    if not (names := _snapshot_names(runs, filters.get("snapshot"))):
        wanted = "".join(f" {key}={values}" for key, values in filters.items())
        raise UserError(
            f"No finished run fits '{RUNS}{wanted}'. Train some: dota-draft train -m arch=linear,set seed=0,1"
        )
    return [run for run in runs if run.data.tags["snapshot_hash"] in names], names


def _snapshot_names(runs: Sequence[StoredRun], asked: str | None) -> dict[str, str]:
    """What to call each snapshot that is `asked` for, by its hash. The default is the newest run's.

    A name can be used again for other matches. It stands for those of its newest run, and others go by their hash.
    """
    seen = [(run.data.tags["snapshot_hash"], run.data.params["snapshot"]) for run in runs]  # newest first
    if asked is None:
        return dict(seen[:1])
    names: dict[str, str] = {}
    for word in asked.split(","):
        named = [content_hash for content_hash, name in seen if same_value(name, word)]
        hashed = [content_hash for content_hash, _ in seen if len(word) >= 8 and content_hash.startswith(word)]
        if found := list(dict.fromkeys(named or hashed)):
            names.setdefault(found[0], word)
        for other in found[1:]:
            note(f"Runs on other matches that were once called '{word}' are left out. For them: snapshot={other[:12]}")
    return names


def _varying(settings: Sequence[Mapping[str, str]]) -> list[str]:
    return [key for key in sorted(set().union(*settings)) if len({each.get(key) for each in settings}) > 1]


def _settings(run: StoredRun, shared: set[str]) -> dict[str, str]:
    """What makes its arm. A section that is not `shared` by all the runs came with a later release, and is left out."""
    sections = shared - {"seed", *keys_of(Judging)}
    settings = {key: _by_value(value) for key, value in run.data.params.items() if section_of(key) in sections}
    return settings | {"snapshot": run.data.tags["snapshot_hash"]}


def _by_value(text: str) -> str:
    return text.removesuffix(".0") if text.replace(".", "", 1).isdecimal() else text


def _record_of_runs(runs: Sequence[StoredRun], snapshot_names: Mapping[str, str]) -> AblationRecord:
    """Runs that differ only in seed are an arm. Its factors are the groups that vary, and what varies within them."""
    by_arm, by_groups = defaultdict[object, list[StoredRun]](list), defaultdict(list)
    shared = set.intersection(*(set(map(section_of, run.data.params)) for run in runs))
    for run in reversed(runs):
        settings = _settings(run, shared)
        by_arm[tuple(sorted(settings.items()))].insert(0, run)
        by_groups[tuple(settings.get(group) for group in groups())].append(settings)
    differing = _varying([_settings(newest, shared) for newest, *_ in by_arm.values()])
    factors = [key for key in (*groups(), "snapshot") if key in differing]
    factors += sorted({key for together in by_groups.values() for key in _varying(together)} - {*factors})
    arms, cells, labels = [], list[CellRecord](), {}
    for newest, *older in by_arm.values():
        tags = newest.data.tags
        params = newest.data.params | {"snapshot": snapshot_names[tags["snapshot_hash"]]}
        levels = {key: params[key] for key in factors or ("arch", "mask") if key in params}
        overrides = [f"{key}={params[key]}" for key in differing if key in params and not key.endswith("_target_")]
        arms.append(
            Arm(
                name=arm_name(levels),
                levels=levels,
                overrides=overrides,
                snapshot=params["snapshot"],
                snapshot_hash=tags["snapshot_hash"],
                diagnostics=first_diagnostics(runs[0]),  # one way of counting for all: the newest run's
            )
        )
        kind = "SIMULATED matches, " if tags["simulated"] == "true" else ""
        labels[params["snapshot"]] = f"{params['snapshot']} ({kind}hash {tags['snapshot_hash'][:12]})"
        # A repeated seed is no new evidence, and older code is not the same recipe.
        code = ("code_version", "behaviour")
        alike = [run for run in (newest, *older) if all(run.data.tags.get(key) == tags.get(key) for key in code)]
        for seed, run in sorted({int(run.data.params["seed"]): run for run in reversed(alike)}.items()):
            cells.append(CellRecord(arm=arms[-1].name, seed=seed, key=run.data.tags["key"], run_id=run.info.run_id))
    study = Ablation(name=RUNS, question="How do these runs compare?", seeds=len({cell.seed for cell in cells}))
    return AblationRecord(command="dota-draft train", snapshots=labels, definition=study, arms=arms, cells=cells)


def _changed_diagnostics(given: dict[str, str]) -> dict[str, object]:
    """Takes the `diagnostics.*` settings out of `given`."""
    keys = [key for key in given if section_of(key) == "diagnostics"]
    changes = {key.partition(".")[2]: given.pop(key) for key in keys}
    if strays := changes.keys() - set(keys_of(Diagnostics)):
        raise unknown("key", f"diagnostics.{min(strays)}", [f"diagnostics.{key}" for key in keys_of(Diagnostics)])
    try:
        checked = TypeAdapter(Diagnostics).validate_python(changes)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"Bad setting diagnostics.{problem['loc'][0]}={problem['input']}: {problem['msg'].lower()}."
        ) from None
    return {key: getattr(checked, key) for key in changes}


def read_words(words: Sequence[str]) -> dict[str, str]:
    if bad := [word for word in words if "=" not in word]:
        raise UserError(f"Cannot read '{bad[0]}'. Settings are written key=value, as in snapshot=NAME.")
    return {key_of(word): value_of(word) for word in words}


def require_store() -> Store:
    if not has_store():
        raise UserError(f"There are no runs in {runs_folder()} yet. Try: dota-draft ablate masking")
    return open_store()


def _search_results(store: Store, parent: StoredRun, record: SearchRecord) -> SearchResults:
    finished, parent_id = parent.info.status == "FINISHED", parent.info.run_id
    imported = IMPORTED_TAG in parent.data.tags  # then it has no recipe, which could name any code
    recipe = lasting_recipe(store, parent_id, record) if finished and not imported else None
    return SearchResults(record, parent_id, finished, recipe, imported)


def load_study(name: str, *words: str) -> AblationResults | SearchResults:
    """The study of that name that ran last, or whose run id starts so. `words` are as for `dota-draft report`."""
    store, parent = require_store(), None
    given = read_words(words)
    diagnostics = _changed_diagnostics(given)
    judging = {key: given.pop(key) for key in _JUDGING if key in given}
    arm, enemy = given.pop("arm", None), find_hero(given.pop("movers")) if "movers" in given else None
    with store_errors():
        close_dead_runs(store)
        if name == RUNS:
            record: AblationRecord | SearchRecord = _record_of_runs(*_select_runs(store, given))
        elif extra := given.keys() - {"snapshot"}:
            raise unknown("report setting", min(extra), ["snapshot", "diagnostics.*", "arm", "movers", *_JUDGING])
        else:
            record = read_record(store, parent := find_parent(store, name, given.get("snapshot")))
        only_finds_it = parent and len(record.snapshots) == 1
        changes = sorted(word for word in words if not (key_of(word) == "snapshot" and only_finds_it))
        if isinstance(record, SearchRecord):
            if changes or not parent:
                raise UserError(f"'{name}' is a search, judged on its objective alone. Leave out {changes[0]}.")
            return _search_results(store, parent, record)
        record.definition = validated(Ablation, record.definition.model_dump() | judging)
        view = View(given.get("snapshot"), diagnostics, arm, enemy, changes)
        study = AblationResults(store, record, parent.info.run_id if parent else None, view)
    if arm is not None and arm not in study.arms:
        raise unknown("arm", arm, study.arms)
    return study
