"""`dota-draft rerun`: an imported study, trained again on the same matches.

Its settings are a stranger's. Each is checked before Hydra sees it, and none may choose code except by naming a shipped
option.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dota_draft.data.selection import Selection
from dota_draft.data.simulator import choose_snapshot
from dota_draft.data.snapshot import SIMULATED, list_snapshots, name_by_hash
from dota_draft.errors import UserError
from dota_draft.home import groups, shipped
from dota_draft.runs.compose import compose
from dota_draft.runs.config import Judging, Sourcing, Teaching, Training, keys_of
from dota_draft.runs.workers.settings import Workers
from dota_draft.store.client import Store
from dota_draft.store.lifecycle import require_store
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import find_study
from dota_draft.studies.ablation.planning import Spelt
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.definition import Ablation, load
from dota_draft.studies.loading import read_record
from dota_draft.studies.record import AblationRecord, SearchRecord
from dota_draft.terminal import printable
from dota_draft.words import as_text, as_words, command, flatten, key_of, merged, section_of

_STAGES = (Selection, Teaching, Training, Judging)
_SET_HERE = ("snapshot", "eval_snapshot", "device")  # the same matches may have other names here
_SET_BY_A_STUDY = ("seed", "fold", "folds")


def _refusal(what: str, reason: str = "is not part of the shipped code") -> UserError:
    return UserError(f"Cannot rerun this study: {printable(what)[:120]} {reason}. Ask its sender for what it needs.")


def _is_shipped(group: str, option: str) -> bool:
    return option in {file.stem for file in (shipped("conf") / group).glob("*.yaml")}


def _checked(word: str) -> str:
    """A plain change of a run's setting: no new key, class, interpolation, model file or setting of Hydra's own."""
    key, value = word.partition("=")[::2]
    is_known = re.fullmatch(r"\w+(\.\w+)*", key) and section_of(key) in (*keys_of(Sourcing, *_STAGES), *groups())
    if not is_known or re.search(r"_target_|[${]", word) or (key in groups() and not _is_shipped(key, value)):
        raise _refusal(word)
    if section_of(key) in ("init_from", "history") and value not in ("null", "starter"):
        raise _refusal(word, "builds on a model that its file does not hold")
    return word


def _check_measures(names: Sequence[str]) -> None:
    if dotted := [name for name in names if "." in name.partition(":")[0]]:
        raise _refusal(f"the measure {dotted[0]}")


def _stored_name(content_hash: str) -> str | None:
    """The newest snapshot with those matches.

    They may have been ingested again to add a column that the study needs.
    """
    names = [each.name for each in list_snapshots() if content_hash and each.hash.startswith(content_hash)]
    return names[-1] if names else None


def _same_matches(label: str, content_hash: str, columns: Mapping[str, str] | None = None) -> str:
    """What they are called here. A snapshot whose columns have these digests is preferred."""
    if not (name := _stored_name(content_hash)):
        raise UserError(f"No snapshot here holds the matches of {printable(label)[:200]}. Ingest them, under any name.")
    return name_by_hash(content_hash, name, columns) or name


def _snapshot_words(run: RunRecord, overrides: Sequence[str], judge_label: str) -> list[str]:
    """The matches of `snapshot=simulated` are made again. A label ends in the start of its snapshot's hash."""
    if run.snapshot.startswith(SIMULATED) and not _stored_name(run.snapshot_hash):
        simulation = [_checked(word) for word in overrides if section_of(word) == "simulation"]
        choose_snapshot(SIMULATED, compose(simulation).simulation)
    names = {"snapshot": _same_matches(run.snapshot_label, run.snapshot_hash, run.column_digests)}
    if run.settings.get("eval_snapshot") is not None:
        names["eval_snapshot"] = _same_matches(judge_label, judge_label.rpartition(" ")[2].rstrip(")"))
    return as_words(names)


def _word(key: str, value: Any) -> str:
    is_phrase = isinstance(value, str) and not re.fullmatch(r"[\w.:-]+", value)
    return _checked(f"{key}=" + ("'" + value.replace("'", r"\'") + "'" if is_phrase else as_text(value)))


def _words_of(runs: Sequence[RunRecord]) -> list[str]:
    """The overrides that reproduce an arm's recorded settings, even if a default or its recipe has changed."""
    theirs = {key: value for key, value in runs[0].settings.items() if key not in (*_SET_HERE, *_SET_BY_A_STUDY)}
    options = {group: str(theirs.pop(group)) for group in groups() if group in theirs}
    recipe = options.pop("recipe", "")
    words = [f"recipe={recipe}"] if _is_shipped("recipe", recipe) else []
    usual = compose(words).choices
    words += [_checked(f"{group}={option}") for group, option in options.items() if option != usual[group]]
    for _ in range(2):  # giving `epochs` clears `enough_steps`
        ours = flatten(compose(words).section(*_STAGES))
        if unknown := [key for key in theirs if key not in ours]:
            raise _refusal(f"{unknown[0]}={theirs[unknown[0]]}")
        words += [_word(key, value) for key, value in theirs.items() if str(ours[key]) != str(value)]
    if len({run.params.get("seed") for run in runs}) > 1:
        follow = [key for key in theirs if all(run.params.get(key) == run.params.get("seed") for run in runs)]
        words += [f"{key}=${{seed}}" for key in follow]
    return merged(words)


def _rerun_ablation(store: Store, record: AblationRecord, words: Sequence[str], workers: Workers, again: str) -> str:
    _check_measures(record.definition.measures)
    definition = record.definition.model_dump() | {"tuned": [arm.name for arm in record.arms if arm.tuned]}
    own_words, spelt = load(Ablation, definition, words)[1], Spelt()
    checked = []  # every arm first, so that nobody fetches the matches of a study that would then be refused
    for arm in record.arms:
        if not (runs := list(store.runs_by_id(cell.run_id for cell in record.cells if cell.arm == arm.name).values())):
            raise _refusal(f"the arm '{arm.name}'", "has no run to take its settings from")
        checked.append((arm, runs[0], _words_of(runs)))
    for arm, run, settings in checked:
        label = record.snapshots.get(arm.snapshot, arm.snapshot)
        spelt[arm.name] = arm.levels, merged(settings, _snapshot_words(run, arm.overrides, label), own_words)
    return ablate(definition, words, workers, again, spelt)


def _rerun_search(store: Store, record: SearchRecord, words: Sequence[str], workers: Workers, again: str) -> str:
    """Rerun with as many trials. The seed draws the same settings as long as the trials' scores rank the same way."""
    from dota_draft.studies.search.running import sweep  # Optuna is slow to import

    search = record.definition
    _check_measures([search.objective])
    for key, values in search.space.items():
        for value in values if isinstance(values, list) else [values.low]:
            _checked(f"{key}={as_text(value)}")
    shared = [_checked(word) for word in record.overrides if section_of(word) not in (*_SET_HERE, "simulation")]
    if not (runs := list(store.runs_by_id(trial.run_id for trial in record.trials).values())):
        raise _refusal("the search", "has no trial to compare with")
    matches = _snapshot_words(runs[0], record.overrides, next(iter(record.snapshots.values())))
    settings = dict(word.partition("=")[::2] for word in [*shared, *matches])
    definition = search.model_dump() | {"settings": settings, "trials": len(record.trials), "minutes": None}
    return sweep(definition, words, workers, again)


def rerun(name: str, words: Sequence[str], workers: Workers) -> tuple[str, str]:
    """Run it as `NAME-rerun`, with `words` as for its own verb. Returns the ids of the two parent runs."""
    parent = find_study(store := require_store(), name)
    if not parent.imported_from:
        raise UserError(f"'{name}' was run here, not imported. Repeat: {parent.command}")
    if named := [word for word in words if key_of(word) in ("snapshot", "eval_snapshot")]:
        raise UserError(f"A rerun finds its matches by their hash. Leave out {named[0]}.")
    record, again = read_record(store, parent), command("rerun", [parent.id[:8], *words])
    record.definition.name = f"{record.definition.name[:70]}-rerun"
    if isinstance(record, SearchRecord):
        return parent.id, _rerun_search(store, record, words, workers, again)
    return parent.id, _rerun_ablation(store, record, words, workers, again)
