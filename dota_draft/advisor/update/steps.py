"""An update from start to end. Every step is stored whole or not at all, so a repeat carries on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from dota_draft.advisor.choice import choose_model, knows_far_less
from dota_draft.advisor.comparison import compare, doubt_about_winners, forgotten_heroes
from dota_draft.advisor.preferences import pin_model, saved_pool, store_verdict
from dota_draft.advisor.source import is_ranked
from dota_draft.advisor.update.movers import movers
from dota_draft.advisor.update.new_matches import MIN_MATCHES, collect_new, store_new_matches
from dota_draft.advisor.update.report import Update
from dota_draft.collect.collector import ROUTES, one_at_a_time
from dota_draft.collect.constants import refresh_constants
from dota_draft.collect.opendota import connect, stored_key
from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError, unknown
from dota_draft.home import home
from dota_draft.ingest.intake import ingest
from dota_draft.models import STARTER_FILE
from dota_draft.models.card import UPDATE_RECIPE, Card
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.store.paths import local_model
from dota_draft.terminal import note
from dota_draft.words import key_of, merged

_DECIDED = ("snapshot", "history", "init_from", "recipe", "refit", "folds", "fold", "eval_snapshot")
_FAR = 0.25  # the `Losses.departure` that halving every effect would give
_STAY_NEW = "A later update can still use these matches."

Train = Callable[[Sequence[str]], SavedModel]  # trains a model from a list of overrides


def _patch(card: Card) -> str | None:
    return card.patches[-1] if card.patches else None


@contextmanager
def _updating(words: Sequence[str], any_mode: bool = False) -> Iterator[tuple[SavedModel, Update]]:
    """Locks the home, and gives the advisor's model and a report to fill in."""
    if decided := [word for word in words if key_of(word) in _DECIDED]:
        raise UserError(f"An update chooses {key_of(decided[0])} itself. Leave out {decided[0]}, or use train.")
    busy = f"Another update is running in {home()}. Wait for it, or stop it."
    with one_at_a_time(home() / "data" / ".update.lock", busy):
        old = load_model(path := choose_model(None))
        if old.card.simulated or not (any_mode or is_ranked(old.card)):
            raise UserError(
                f"The pinned model {old.card.run_id[:8]} is not of real ranked matches, so an update cannot build on "
                "it. First run: dota-draft pin --clear"
            )
        file = None if path in (local_model(old.card.run_id), STARTER_FILE) else path.as_posix()
        yield old, Update(old.card.run_id, _patch(old.card), file_before=file)


def _objection_to_refit(refit: SavedModel, rival: SavedModel, matches: Matches) -> str:
    """Why the refit must not advise, or nothing.

    It has seen these matches and its rival has not, so it must not lose.
    """
    losses = compare(rival, refit, matches)
    if losses.worse:
        return f"the refit is worse, even on matches that it has seen. {_STAY_NEW}"
    if losses.departure > _FAR and not losses.better:
        return f"the refit would change the advice far more than these matches support. {_STAY_NEW}"
    return ""


def _build_on(old: SavedModel, report: Update, words: Sequence[str], train: Train) -> str:
    """Train, check and switch. Returns why it did not switch, or nothing."""
    if not report.snapshot:
        if report.from_older_patches > report.new_matches:
            return "these matches are older than its patch, and would make it more out of date."
        return f"an update needs {MIN_MATCHES} new matches."
    snapshot, pool = open_snapshot(report.snapshot), saved_pool()  # a faulty pool is refused before the training
    held_out = snapshot.matches[snapshot.manifest.sizes["train"] :]
    words = merged([f"recipe={UPDATE_RECIPE}"], words, [f"snapshot={report.snapshot}"])
    if report.afresh:
        note("It is unknown whether the advisor has seen these matches, so the new model cannot build on it.")
    else:  # name it by its run id if possible, so that the stored command still works after the home has moved
        words.append(f"history='{report.file_before}'" if report.file_before else f"history={report.before}")

    judged = train(words)
    report.patch, report.retention = _patch(judged.card), judged.card.retention
    report.losses = compare(old, judged, held_out)
    if report.losses.worse:
        return f"the held-out matches show that the new model is worse. {_STAY_NEW}"
    if judged.card.worse_than_constant:
        return f"on held-out matches the new model loses to a constant forecast. Are their winners right? {_STAY_NEW}"
    if report.afresh and (knows_far_less(judged.card, old.card) or forgotten_heroes(old, judged)):
        return "a model of these matches alone knows far less. Add their match ids or start times to build on this one."

    refit = train([*words, "refit=true"])
    report.patch, report.retention = _patch(refit.card), refit.card.retention
    if objection := _objection_to_refit(refit, old, snapshot.matches) or _objection_to_refit(refit, judged, held_out):
        return objection

    report.rose, report.fell, report.pool = movers(old, refit, snapshot.matches, pool)
    report.after, report.reworked = refit.card.run_id, list(map(hero_name, refit.card.reworked))
    store_verdict(refit.card.run_id, "passed")
    if choose_model(None) != (path := local_model(refit.card.run_id)):  # a pin moves with the update
        pin_model(path)
    return ""


def update_from_files(files: Any, reading: Mapping[str, Any], words: Sequence[str], train: Train) -> Update:
    """`files` and the options in `reading` are as for `ingest`. Nothing is asked of OpenDota."""
    with _updating(words, any_mode=bool(reading.get("modes"))) as (old, report):
        store_new_matches(partial(ingest, files, **reading), old.card, report, check_dates=True)
        doubt = report.snapshot and doubt_about_winners(old, open_snapshot(report.snapshot).matches)
        report.reason = doubt or _build_on(old, report, words, train)
        return report


def update_from_opendota(
    base_url: str | None, most: int, route: str, max_calls: int | None, words: Sequence[str], train: Train
) -> Update:
    """OpenDota's dates and winners come from Valve, so they are not checked as a file's are."""
    if route not in ROUTES:
        raise unknown("route", route, ROUTES)
    with _updating(words) as (old, report):
        with connect(base_url, stored_key(), max_calls) as api:
            added = refresh_constants(api)
            if most > 0:
                store_new_matches(partial(collect_new, api, old.card, most, route), old.card, report, check_dates=False)
        report.new_heroes, report.new_patches = added.heroes, added.patches
        report.reason = _build_on(old, report, words, train)
        return report
