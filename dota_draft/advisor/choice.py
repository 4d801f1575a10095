"""Which model advises."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dota_draft.advisor.preferences import pinned_model, store_verdict, stored_verdicts
from dota_draft.advisor.source import is_ranked
from dota_draft.data.snapshot import name_by_hash, open_snapshot
from dota_draft.draft.dates import patches_between
from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.models import STARTER_FILE
from dota_draft.models.card import Card
from dota_draft.models.saved import load_model, read_card
from dota_draft.named_code import is_importable, target_names
from dota_draft.store.finding import fetch_likely_advisors, find_model, local_models
from dota_draft.terminal import note

FAR_LESS = 1 / 3  # of another model's matches
# Matches beyond these add little to a model. They add less still if they are from an earlier patch.
AMPLE_MATCHES, AMPLE_STALE_MATCHES = 300_000, 30_000


def readable_cards(quiet: bool) -> dict[Path, Card]:
    cards = {}
    for path in local_models():
        try:
            cards[path] = read_card(path)
        except UserError as error:
            if not quiet:
                note(f"Passing over a model: {error}")
    # An update's judged run is only a step on the way to its refit.
    return {path: card for path, card in cards.items() if card.own.refit or not card.is_update}


def _is_sound(card: Card) -> bool:
    """A model of one fold was judged on other matches than the rest, and one with inputs on more than advice knows.

    A notebook's model loads nowhere else.
    """
    importable = all(map(is_importable, target_names([card.config["arch"], card.config.get("augment")])))
    judged_well = not card.worse_than_constant and not card.own.held_out_fold and not card.inputs
    return is_ranked(card) and not card.simulated and judged_well and importable


def _newest_match(card: Card) -> int:
    """Unix seconds, over its snapshot's splits and the models that it builds on. 0 if nothing tells."""
    starts = [card.snapshot_last_start or 0, *(ancestor.last_start for ancestor in card.lineage)]
    return max((start for start in starts if start <= time.time()), default=0)


def knows_far_less(card: Card, other: Card) -> bool:
    other_is_stale = len(patches_between(_newest_match(other), _newest_match(card))) > 1
    return card.matches_known < FAR_LESS * min(
        other.matches_known, AMPLE_STALE_MATCHES if other_is_stale else AMPLE_MATCHES
    )


def _verdict(path: Path, advisor: Path, cards: dict[Path, Card]) -> str | None:
    """Of `verdict_on`, reached once. A refit has seen its validation matches, so its judged twin stands in for it."""
    card = cards[path]
    subject = f"{card.run_id} against {cards[advisor].run_id}"
    if verdict := stored_verdicts().get(subject):
        return verdict
    twins = (each for each, other in cards.items() if other.val_log_loss == card.val_log_loss and not other.own.refit)
    judged = next(twins, None) if card.own.refit else path
    if not judged or not (snapshot := name_by_hash(card.own.snapshot_hash)):
        return None
    from dota_draft.advisor.comparison import verdict_on  # slow to import, and seldom needed

    with suppress(UserError, OSError):  # a model that no longer loads, or a home that is read-only
        verdict = verdict_on(load_model(judged), load_model(advisor), open_snapshot(snapshot).split("val"))
        store_verdict(subject, verdict)
    return verdict


def _takes_over(path: Path, advisor: Path, cards: dict[Path, Card]) -> bool:
    """Only on evidence, by the rule in docs/advisor.md."""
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


def _advisor_among(cards: dict[Path, Card]) -> Path:
    """Sound models challenge the starter in turn, oldest first, so a new one never changes what went before."""
    oldest_first = sorted(cards, key=lambda path: (cards[path].created, cards[path].snapshot_created))
    advisor, cards = STARTER_FILE, cards | {STARTER_FILE: read_card(STARTER_FILE)}
    best: dict[str, Card] = {}  # by snapshot, so that few of a study's many runs are compared
    for path in oldest_first:
        if not _is_sound(card := cards[path]):
            continue
        if not card.own.refit:
            if (rival := best.get(card.own.snapshot_hash)) and not card.has_lower_loss(rival):
                continue
            best[card.own.snapshot_hash] = card
        if _takes_over(path, advisor, cards):
            advisor = path
    return advisor


def current_advisor() -> Path:
    """The pinned model, else the best, without a word or an error."""
    return pinned_model() or _advisor_among(readable_cards(quiet=True))


def grounds_of_choice() -> object:
    """It differs whenever `current_advisor` may, and is far quicker to find."""
    files = [*local_models(), pinned_model()]
    return [(path, path.exists() and path.stat().st_mtime_ns) for path in files if path], stored_verdicts()


def best_model(name_empty_home: bool = True) -> Path:
    """The starter, unless a model of this home has displaced it."""
    if not local_models():
        fetch_likely_advisors()
    cards = readable_cards(quiet=False)
    advisor = _advisor_among(cards)
    if not cards and name_empty_home:
        note(f"There is no model of your own in {home()}. If you have some elsewhere, set DOTA_DRAFT_HOME.")
    elif cards and advisor == STARTER_FILE:
        example = min(cards.values(), key=lambda card: card.val_log_loss["scored"]).run_id[:8]
        note(f"No model here has been shown to be better than the starter. To use one anyway: dota-draft pin {example}")
    return advisor


def choose_model(reference: str | Path | None, name_empty_home: bool = True) -> Path:
    """The named model, else the pinned one, else the best. Advice names an empty home in its own notes."""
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
    """Around work that may make or remove models. It also says when a new refit does not advise."""
    before, pinned_before = readable_cards(quiet=True), pinned_model()
    try:
        yield
    finally:
        after = readable_cards(quiet=True)
        was, now = pinned_before or _advisor_among(before), pinned_model() or _advisor_among(after)
        if now != was and now in after:
            keep = f" To keep the earlier one: dota-draft pin {before[was].run_id[:8]}" if was in after else ""
            note(f"The advisor is now {after[now].run_id[:8]} ({after[now].run_name}).{keep}")
        elif now != was and now == STARTER_FILE:
            note("The advisor is now the starter model.")
        for path, card in after.items():
            if card.own.refit and path not in before and path != now:
                note(f"The refit {card.run_id[:8]} is not the advisor. To make it so: dota-draft pin {card.run_id[:8]}")
