"""An update from start to end. Every step is stored whole or not at all, so a repeat carries on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dota_draft.advisor.choice import UPDATE_RECIPE, choose_model, knows_far_less
from dota_draft.advisor.preferences import pin_model
from dota_draft.advisor.source import is_ranked
from dota_draft.collect.constants import refresh_constants
from dota_draft.collect.opendota import connect, stored_key
from dota_draft.data.snapshot import Snapshot
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError, unknown
from dota_draft.home import home
from dota_draft.ingest.intake import ingest
from dota_draft.models.card import Card
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.models.starter import STARTER_FILE
from dota_draft.terminal import note
from dota_draft.tracking.paths import local_model
from dota_draft.updating.comparison import compare, movers
from dota_draft.updating.new_matches import MIN_MATCHES, NewMatches, collect_new, new_matches
from dota_draft.updating.report import Update
from dota_draft.words import key_of, merged
from dota_draft.workers.settings import split_workers

_DECIDED = ("snapshot", "history", "init_from", "recipe", "refit", "folds", "fold", "eval_snapshot")


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    (home() / "data").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(home() / "data" / ".update.lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another update is running in {home()}. Wait for it, or stop it.") from None
    with lock:
        yield


def _check_settings(words: Sequence[str]) -> None:
    if decided := [word for word in words if key_of(word) in _DECIDED]:
        raise UserError(f"An update chooses {key_of(decided[0])} itself. Leave out {decided[0]}, or use train.")


def _current_advisor() -> tuple[SavedModel, Path]:
    path = choose_model(None)
    model = load_model(path)
    card = model.card
    if card.simulated or not is_ranked(card):
        raise UserError(
            f"The pinned model {card.run_id[:8]} is not of real ranked matches, so an update cannot build on it. "
            "First run: dota-draft pin --clear"
        )
    return model, path


def _patch(card: Card) -> str | None:
    return card.patches[-1] if card.patches else None


def _train(words: Sequence[str]) -> SavedModel:
    from dota_draft.launch import train_one  # slow to import, and not needed when nothing is new

    workers, others = split_workers(words)
    return train_one(others, workers).model


def _objection(old: SavedModel, judged: SavedModel, snapshot: Snapshot, comparable: bool, report: Update) -> str:
    """Why the new model should not take over, or nothing."""
    report.losses = compare(old, judged, snapshot.matches[snapshot.manifest.sizes["train"] :])
    if report.losses.worse or judged.card.worse_than_constant:
        return "the held-out matches show that the new model is worse. These matches stay new to a later update."
    if not comparable and knows_far_less(judged.card, old.card):
        return (
            "a model of these matches alone knows far less. Add their match ids or start times, so that it can be "
            "built on."
        )
    return ""


def _build_on(old: SavedModel, advisor: Path, new: NewMatches, words: Sequence[str]) -> Update:
    report = Update(old.card.run_id, _patch(old.card), new_matches=new.count)
    report.already_seen, report.from_older_patches = new.already_seen, new.from_older_patches
    report.undated = new.undated
    if not _found_by_id(advisor, old.card):
        report.file_before = str(advisor)
    if not new.snapshot:
        report.reason = f"an update needs {MIN_MATCHES} new matches."
        return report

    report.snapshot = new.snapshot.manifest.name
    words = merged([f"recipe={UPDATE_RECIPE}"], words, [f"snapshot={report.snapshot}"])
    if new.comparable:
        words.append(f"history={_reference(advisor, old.card)}")
    else:
        note("Nothing tells whether the advisor's model has seen these matches, so the new model starts afresh.")
    judged = _train(words)
    report.patch = _patch(judged.card)
    report.reason = _objection(old, judged, new.snapshot, new.comparable, report)
    if report.reason:
        return report

    refit = _train([*words, "refit=true"])
    if choose_model(None) != (path := local_model(refit.card.run_id)):  # a pin moves with the update
        pin_model(path)
    report.after, report.patch, report.retention = refit.card.run_id, _patch(refit.card), refit.card.retention
    report.rose, report.fell = movers(old, refit, new.snapshot.matches)
    report.reworked = list(map(hero_name, refit.card.reworked))
    return report


def _found_by_id(path: Path, card: Card) -> bool:
    return path in (local_model(card.run_id), STARTER_FILE)


def _reference(path: Path, card: Card) -> str:
    """By its id where that finds it, so that the stored command still works when the home has moved."""
    return card.run_id if _found_by_id(path, card) else f"'{path.as_posix()}'"


def update_from_files(files: Any, columns: Sequence[str], words: Sequence[str]) -> Update:
    """`files` is whatever `ingest` takes. Nothing is asked of OpenDota."""
    _check_settings(words)
    with _one_at_a_time():
        old, path = _current_advisor()
        return _build_on(old, path, new_matches(partial(ingest, files, columns=columns), old.card), words)


def update_from_opendota(base_url: str, most: int, route: str, max_calls: int | None, words: Sequence[str]) -> Update:
    _check_settings(words)
    if route not in ("explorer", "listing"):
        raise unknown("route", route, ("explorer", "listing"))
    with _one_at_a_time():
        old, path = _current_advisor()
        with connect(base_url, stored_key(), max_calls) as api:
            added = refresh_constants(api)
            new = NewMatches()
            if most > 0:
                new = new_matches(partial(collect_new, api, old.card, most, route == "explorer"), old.card)
        report = _build_on(old, path, new, words)
    report.new_heroes, report.new_patches = added.heroes, added.patches
    return report
