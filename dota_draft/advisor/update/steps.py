"""An update from start to end. Every step is stored whole or not at all, so a repeat carries on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from dota_draft.advisor.choice import PASSED, UNCHECKED, UPDATE_RECIPE, choose_model, knows_far_less
from dota_draft.advisor.comparison import Losses, compare, doubt_about_winners, forgotten_heroes
from dota_draft.advisor.preferences import pin_model, store_verdict
from dota_draft.advisor.source import is_ranked
from dota_draft.advisor.update.movers import movers
from dota_draft.advisor.update.new_matches import MIN_MATCHES, NewMatches, collect_new, new_matches
from dota_draft.advisor.update.report import Update
from dota_draft.collect.collector import ROUTES, one_at_a_time
from dota_draft.collect.constants import refresh_constants
from dota_draft.collect.opendota import connect, stored_key
from dota_draft.data.matches import Matches
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError, unknown
from dota_draft.home import home
from dota_draft.ingest.intake import ingest
from dota_draft.models import STARTER_FILE
from dota_draft.models.card import Card
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.store.paths import local_model
from dota_draft.terminal import note
from dota_draft.words import key_of, merged

_DECIDED = ("snapshot", "history", "init_from", "recipe", "refit", "folds", "fold", "eval_snapshot")
_STAY_NEW = "These matches stay new to a later update."

Train = Callable[[Sequence[str]], SavedModel]  # from settings, as words


def _one_at_a_time() -> AbstractContextManager[object]:
    busy = f"Another update is running in {home()}. Wait for it, or stop it."
    return one_at_a_time(home() / "data" / ".update.lock", busy)


def _check_settings(words: Sequence[str]) -> None:
    if decided := [word for word in words if key_of(word) in _DECIDED]:
        raise UserError(f"An update chooses {key_of(decided[0])} itself. Leave out {decided[0]}, or use train.")


def _current_advisor(any_mode: bool = False) -> tuple[SavedModel, Path]:
    path = choose_model(None)
    model = load_model(path)
    card = model.card
    if card.simulated or not (any_mode or is_ranked(card)):
        raise UserError(
            f"The pinned model {card.run_id[:8]} is not of real ranked matches, so an update cannot build on it. "
            "First run: dota-draft pin --clear"
        )
    return model, path


def _patch(card: Card) -> str | None:
    return card.patches[-1] if card.patches else None


def _new_report(old: Card, advisor: Path, new: NewMatches) -> Update:
    report = Update(before=old.run_id, patch_before=_patch(old), **vars(new.counts))
    if not _found_by_id(advisor, old):
        report.file_before = str(advisor)
    if new.snapshot:
        report.snapshot = new.snapshot.manifest.name
    elif report.from_older_patches > report.new_matches:
        report.reason = "these matches are older than its patch, and would turn it back."
    else:
        report.reason = f"an update needs {MIN_MATCHES} new matches."
    return report


def _objection_to_judged(old: SavedModel, judged: SavedModel, losses: Losses, comparable: bool) -> str:
    """Why the model of the oldest 80% of the new matches is not worth a refit, or nothing."""
    if losses.worse or judged.card.worse_than_constant:
        return f"the held-out matches show that the new model is worse. {_STAY_NEW}"
    if not comparable and (knows_far_less(judged.card, old.card) or forgotten_heroes(old, judged)):
        return (
            "a model of these matches alone knows far less. Add their match ids or start times, so that it can be "
            "built on."
        )
    return ""


def _objection_to_refit(refit: SavedModel, rival: SavedModel, matches: Matches) -> str:
    """The refit has seen these matches and its rival has not. That flatters it, so it has no excuse for losing."""
    losses = compare(rival, refit, matches)
    if losses.worse:
        return f"the refit is worse, even on matches that it has seen. {_STAY_NEW}"
    if losses.unfounded:
        return f"the refit would change the advice far more than these matches support. {_STAY_NEW}"
    return ""


def _build_on(
    old: SavedModel, advisor: Path, new: NewMatches, report: Update, words: Sequence[str], train: Train
) -> Update:
    if report.reason or not new.snapshot:
        return report
    matches, manifest = new.snapshot.matches, new.snapshot.manifest
    held_out = matches[manifest.sizes["train"] :]
    words = merged([f"recipe={UPDATE_RECIPE}"], words, [f"snapshot={manifest.name}"])
    if new.comparable:
        words.append(f"history={_reference(advisor, old.card)}")
    else:
        note("Nothing tells whether the advisor's model has seen these matches, so the new model starts afresh.")
    judged = train(words)
    report.patch, report.retention = _patch(judged.card), judged.card.retention
    report.losses = compare(old, judged, held_out)
    report.reason = _objection_to_judged(old, judged, report.losses, new.comparable)
    if report.reason:
        return report

    store_verdict(manifest.hash, UNCHECKED)  # so that the refit does not advise by merely existing
    refit = train([*words, "refit=true"])
    report.patch, report.retention = _patch(refit.card), refit.card.retention
    report.reason = _objection_to_refit(refit, old, matches) or _objection_to_refit(refit, judged, held_out)
    if report.reason:
        return report

    report.rose, report.fell = movers(old, refit, matches)
    report.after, report.reworked = refit.card.run_id, list(map(hero_name, refit.card.reworked))
    store_verdict(manifest.hash, PASSED)
    if choose_model(None) != (path := local_model(refit.card.run_id)):  # a pin moves with the update
        pin_model(path)
    return report


def _found_by_id(path: Path, card: Card) -> bool:
    return path in (local_model(card.run_id), STARTER_FILE)


def _reference(path: Path, card: Card) -> str:
    """By its id where that finds it, so that the stored command still works when the home has moved."""
    return card.run_id if _found_by_id(path, card) else f"'{path.as_posix()}'"


def update_from_files(files: Any, reading: Mapping[str, Any], words: Sequence[str], train: Train) -> Update:
    """`files` and the options in `reading` are as for `ingest`. Nothing is asked of OpenDota."""
    _check_settings(words)
    with _one_at_a_time():
        old, path = _current_advisor(any_mode=bool(reading.get("modes")))
        new = new_matches(partial(ingest, files, **reading), old.card, check_dates=True)
        report = _new_report(old.card, path, new)
        if new.snapshot:
            report.reason = doubt_about_winners(old, new.snapshot.matches)
        return _build_on(old, path, new, report, words, train)


def update_from_opendota(
    base_url: str | None, most: int, route: str, max_calls: int | None, words: Sequence[str], train: Train
) -> Update:
    """Its dates and winners are Valve's own, and are not doubted as a file's are."""
    _check_settings(words)
    if route not in ROUTES:
        raise unknown("route", route, ROUTES)
    with _one_at_a_time():
        old, path = _current_advisor()
        with connect(base_url, stored_key(), max_calls) as api:
            added = refresh_constants(api)
            intake = partial(collect_new, api, old.card, most, route)
            new = new_matches(intake, old.card, check_dates=False) if most > 0 else NewMatches()
        report = _new_report(old.card, path, new)
        report.new_heroes, report.new_patches = added.heroes, added.patches
        return _build_on(old, path, new, report, words, train)
