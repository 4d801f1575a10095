"""Which model advises."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dota_draft.advisor.preferences import pinned_model, store_verdict, stored_verdicts
from dota_draft.advisor.source import is_ranked
from dota_draft.data.snapshot import name_by_hash, open_snapshot
from dota_draft.draft.dates import patches_between
from dota_draft.errors import UserError
from dota_draft.home import home, replacing
from dota_draft.models import STARTER_FILE
from dota_draft.models.card import Card, read_card
from dota_draft.named_code import is_importable, target_names
from dota_draft.store.finding import fetch_likely_advisors, find_model, local_models
from dota_draft.store.paths import is_read_only, runs_folder
from dota_draft.terminal import note

FAR_LESS = 1 / 3  # a model with under this share of another's matches knows far less
# Matches beyond these add little to a model. They add less still if they are from an earlier patch.
AMPLE_MATCHES, AMPLE_STALE_MATCHES = 300_000, 30_000


def _readable_cards(paths: Iterable[Path], quiet: bool) -> dict[Path, Card]:
    cards = {}
    for path in paths:
        try:
            cards[path] = read_card(path)
        except UserError as error:
            if not quiet:
                note(f"Passing over a model: {error}")
    return cards


def _is_sound(card: Card) -> bool:
    """Whether a model may advise without being pinned.

    A fold's model has a validation loss that is not comparable. A model with inputs was judged on information that
    advice lacks. A model defined in a notebook loads nowhere else.
    """
    importable = all(map(is_importable, target_names([card.config["arch"], card.config.get("augment")])))
    judged_well = not card.worse_than_constant and not card.own.held_out_fold and not card.inputs
    return is_ranked(card) and not card.simulated and judged_well and importable


def _newest_match(card: Card) -> int:
    """When the newest match of its snapshot, or of a model that it builds on, began: Unix seconds, or 0 if unknown."""
    starts = [card.snapshot_last_start or 0, *(ancestor.last_start for ancestor in card.lineage)]
    return max((start for start in starts if start <= time.time()), default=0)


def knows_far_less(card: Card, other: Card) -> bool:
    other_is_stale = len(patches_between(_newest_match(other), _newest_match(card))) > 1
    return card.matches_known < FAR_LESS * min(
        other.matches_known, AMPLE_STALE_MATCHES if other_is_stale else AMPLE_MATCHES
    )


def _validation_run_of(refit: Card, cards: dict[Path, Card]) -> Path | None:
    validation_runs = (
        path for path, card in cards.items() if card.val_log_loss == refit.val_log_loss and not card.own.refit
    )
    return next(validation_runs, None)


def _verdict(path: Path, advisor: Path, cards: dict[Path, Card]) -> str | None:
    """The result of `verdict_on`, cached. A refit has seen its validation matches, so its validation run is judged."""
    card = cards[path]
    subject = f"{card.run_id} against {cards[advisor].run_id}"
    if verdict := stored_verdicts().get(subject):
        return verdict
    judged = _validation_run_of(card, cards) if card.own.refit else path
    if not judged or not (snapshot := name_by_hash(card.own.snapshot_hash)):
        return None
    from dota_draft.advisor.comparison import verdict_on  # slow to import, and seldom needed
    from dota_draft.models.saved import load_model

    with suppress(UserError, OSError):  # a model that no longer loads, or a home that is read-only
        verdict = verdict_on(load_model(judged), load_model(advisor), open_snapshot(snapshot).split("val"))
        store_verdict(subject, verdict)
    return verdict


def _takes_over(path: Path, advisor: Path, cards: dict[Path, Card]) -> bool:
    """Whether the model at `path` replaces the advisor. docs/reference/advisor.md gives the rules."""
    card, current = cards[path], cards[advisor]
    if card.passed_update:
        return True
    if knows_far_less(card, current) or _newest_match(card) < _newest_match(current):
        return False
    if card.is_update:
        return stored_verdicts().get(card.run_id) == "passed"
    if not card.own.refit:
        return (advisor == STARTER_FILE or not current.own.refit) and _verdict(path, advisor, cards) == "better"
    if current.own.refit and card.own.snapshot_hash == current.own.snapshot_hash:
        return card.has_lower_loss(current)
    return _verdict(path, advisor, cards) in ("better", "level")


def _challengers(cards: dict[Path, Card]) -> Iterator[Path]:
    """Sound models, oldest first. Unless it is a refit, each beats the earlier ones of its snapshot."""
    best: dict[str, Card] = {}  # by snapshot, so that few of a study's many runs are compared
    for path in sorted(cards, key=lambda path: (cards[path].created, cards[path].snapshot_created)):
        if not _is_sound(card := cards[path]):
            continue
        if not card.own.refit:
            if (rival := best.get(card.own.snapshot_hash)) and not card.has_lower_loss(rival):
                continue
            best[card.own.snapshot_hash] = card
        yield path


def _advisor_among(cards: dict[Path, Card]) -> Path:
    """The models challenge the advisor in turn, so a new model never changes an earlier outcome."""
    advisor, with_starter = STARTER_FILE, cards | {STARTER_FILE: read_card(STARTER_FILE)}
    for path in _challengers(cards):
        if _takes_over(path, advisor, with_starter):
            advisor = path
    return advisor


def _lowest_loss(cards: dict[Path, Card]) -> Path:
    return min(cards, key=lambda path: cards[path].val_log_loss["scored"])


def _shortlist(models: list[Path]) -> list[str]:
    """The names of the few models that the choice or its messages depend on, including damaged ones."""
    readable = _readable_cards(models, quiet=True)
    # An update also makes a validation run, which is only a step on the way to its refit.
    cards = {path: card for path, card in readable.items() if card.own.refit or not card.is_update}
    refits = [path for path, card in cards.items() if card.own.refit]
    validation_runs = [_validation_run_of(cards[path], cards) for path in refits]
    listed = {*_challengers(cards), *refits, *validation_runs, _lowest_loss(cards) if cards else None}
    return [path.name for path in models if path in listed or path not in readable]


def _versions(files: Iterable[Path]) -> str:
    """A digest that differs once any of them is written, added or removed."""
    digest = hashlib.sha256()
    for path in files:
        with suppress(OSError):
            digest.update(f"{path.name} {path.stat().st_mtime_ns}".encode())
    return digest.hexdigest()


def _shortlisted_cards(quiet: bool) -> dict[Path, Card]:
    """Making the shortlist reads every model's card, so it is cached until the models or these rules change."""
    models, kept = local_models(), runs_folder() / "shortlist.json"
    version = _versions([*models, Path(__file__)])
    try:
        names = json.loads(kept.read_bytes())[version]
    except (OSError, ValueError, KeyError, TypeError):
        if (names := _shortlist(models)) and not is_read_only():
            with suppress(OSError), replacing(kept) as scratch:
                scratch.write_text(json.dumps({version: names}), encoding="utf-8")
    return _readable_cards((path for path in models if path.name in names), quiet)


def current_advisor() -> Path:
    """The pinned model, or else the best. It prints nothing and raises nothing."""
    return pinned_model() or _advisor_among(_shortlisted_cards(quiet=True))


def grounds_of_choice() -> object:
    """A cheap fingerprint that changes whenever `current_advisor` might."""
    return _versions(local_models()), (pinned := pinned_model()), pinned and _versions([pinned]), stored_verdicts()


def best_model(name_empty_home: bool = True) -> Path:
    """The starter, unless a model of this home has displaced it."""
    if not local_models():
        fetch_likely_advisors()
    cards = _shortlisted_cards(quiet=False)
    advisor = _advisor_among(cards)
    if not cards and name_empty_home:
        note(f"There is no model of your own in {home()}. If you have some elsewhere, set DOTA_DRAFT_HOME.")
    elif cards and advisor == STARTER_FILE:
        example = cards[_lowest_loss(cards)].run_id[:8]
        note(f"No model here has been shown to be better than the starter. To use one anyway: dota-draft pin {example}")
    return advisor


def choose_model(reference: str | Path | None, name_empty_home: bool = True) -> Path:
    """The named model, else the pinned one, else the best.

    `name_empty_home` prints a note if the home has no models.
    """
    if reference is not None:
        return find_model(str(reference))
    pinned = pinned_model()
    if pinned and not pinned.is_file():
        local_models()  # makes a missing copy again
        if not pinned.is_file():
            raise UserError(f"The pinned model {pinned} is gone. Pin another, or run: dota-draft pin --clear")
    return pinned or best_model(name_empty_home)


@contextmanager
def saying_if_changed() -> Iterator[None]:
    """Wrap work that may make or remove models. Say if the advisor changed, or if a new refit did not become it."""
    before, pinned_before = _shortlisted_cards(quiet=True), pinned_model()
    try:
        yield
    finally:
        after = _shortlisted_cards(quiet=True)
        was, now = pinned_before or _advisor_among(before), pinned_model() or _advisor_among(after)
        if now != was and now in after:
            keep = f" To keep the earlier one: dota-draft pin {before[was].run_id[:8]}" if was in after else ""
            note(f"The advisor is now {after[now].run_id[:8]} ({after[now].run_name}).{keep}")
        elif now != was and now == STARTER_FILE:
            note("The advisor is now the starter model.")
        for path, card in after.items():
            if card.own.refit and path not in before and path != now:
                note(f"The refit {card.run_id[:8]} is not the advisor. To make it so: dota-draft pin {card.run_id[:8]}")
