"""`dota-draft report runs`: runs that `train` made, arranged as the arms of an ablation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from dota_draft.errors import UserError, unknown
from dota_draft.home import groups
from dota_draft.runs.config import Judging, keys_of
from dota_draft.store.client import Store
from dota_draft.store.library import StoredRun
from dota_draft.studies.ablation.contrasts import arm_name
from dota_draft.studies.ablation.pairing import first_diagnostics
from dota_draft.studies.definition import RUNS, Ablation
from dota_draft.studies.record import AblationRecord, Arm, CellRecord
from dota_draft.terminal import note
from dota_draft.words import section_of


def same_value(stored: str | None, asked: str) -> bool:
    try:
        return float(stored or "") == float(asked)
    except ValueError:
        return stored is not None and stored.lower() == asked.lower()


def select_runs(store: Store, filters: Mapping[str, str]) -> tuple[list[StoredRun], dict[str, str]]:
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


def record_of_runs(runs: Sequence[StoredRun], snapshot_names: Mapping[str, str]) -> AblationRecord:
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
