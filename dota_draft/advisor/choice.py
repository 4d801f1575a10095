"""Which model advises."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dota_draft.advisor.preferences import pinned_model
from dota_draft.advisor.source import is_ranked
from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.models.card import Card
from dota_draft.models.saved import read_card
from dota_draft.models.starter import STARTER_FILE
from dota_draft.named_code import is_importable, target_names
from dota_draft.terminal import note
from dota_draft.tracking.finding import fetch_likely_advisors, find_model, local_models

FAR_LESS = 1 / 3  # of another model's matches
# Matches beyond these add little to a model. They add less still if they are from another patch, or undated.
AMPLE_MATCHES, AMPLE_STALE_MATCHES = 300_000, 30_000
UPDATE_RECIPE = "update"


def readable_cards(quiet: bool) -> dict[Path, Card]:
    cards = {}
    for path in local_models():
        try:
            cards[path] = read_card(path)
        except UserError as error:
            if not quiet:
                note(f"Passing over a model: {error}")
    # An update's judged run is only a step on the way to its refit.
    return {path: card for path, card in cards.items() if card.own.refit or not _is_update(card)}


def _is_update(card: Card) -> bool:
    return card.config.get("choices", {}).get("recipe") == UPDATE_RECIPE


def _is_sound(card: Card) -> bool:
    """A model of one fold was judged on other matches than the rest, and a notebook's loads nowhere else."""
    importable = all(map(is_importable, target_names([card.config["arch"], card.config.get("augment")])))
    judged_well = not card.worse_than_constant and not card.own.held_out_fold
    return is_ranked(card) and not card.simulated and judged_well and importable


def knows_far_less(card: Card, other: Card) -> bool:
    other_is_stale = _newest_match(other) < _newest_match(card) and other.patches[-1:] != card.patches[-1:]
    return card.matches_known < FAR_LESS * min(
        other.matches_known, AMPLE_STALE_MATCHES if other_is_stale else AMPLE_MATCHES
    )


def _newest_match(card: Card) -> int:
    """Unix seconds, and 0 if its snapshot is undated."""
    return card.snapshot_last_start or 0


def displaces(card: Card, advisor: Card) -> bool:
    """Whether a later model takes over. A refit was trained for advice, and anything else is an experiment."""
    if _is_update(card):  # it is refitted only once held-out matches have passed it
        return True
    if (advisor.own.refit and not card.own.refit) or knows_far_less(card, advisor):
        return False
    if knows_far_less(advisor, card):
        return True
    if card.own.snapshot_hash != advisor.own.snapshot_hash:
        return (_newest_match(card), card.snapshot_created) > (_newest_match(advisor), advisor.snapshot_created)
    if card.own.refit != advisor.own.refit:
        return True
    return card.val_log_loss["scored"] < advisor.val_log_loss["scored"]


def _advisor_among(cards: dict[Path, Card]) -> Path | None:
    """Each sound model in turn, oldest first, displaces the one before it or does not."""
    advisor = None
    for path in sorted(cards, key=lambda path: (cards[path].created, cards[path].snapshot_created)):
        if _is_sound(cards[path]) and (advisor is None or displaces(cards[path], cards[advisor])):
            advisor = path
    return advisor


def current_advisor() -> Path | None:
    """The pinned model, else the best of this home's own, without a word or an error."""
    return pinned_model() or _advisor_among(readable_cards(quiet=True))


def best_model() -> Path:
    """The starter, if the home has no sound model of its own."""
    if not local_models():
        fetch_likely_advisors()
    cards = readable_cards(quiet=False)
    if advisor := _advisor_among(cards):
        return advisor
    if cards:
        example = min(cards.values(), key=lambda card: card.val_log_loss["scored"]).run_id[:8]
        note(
            "Every model here is simulated, from another game mode, or worse than a constant forecast on some board, "
            f"so it advises only when named, as with --model {example}."
        )
    else:
        note(f"There is no model of your own in {home()}. If you have some elsewhere, set DOTA_DRAFT_HOME.")
    return STARTER_FILE


def choose_model(reference: str | Path | None) -> Path:
    """The named model, else the pinned one, else the best."""
    if reference is not None:
        return find_model(str(reference))
    pinned = pinned_model()
    if pinned and not pinned.is_file():
        local_models()  # makes a missing copy again
        if not pinned.is_file():
            raise UserError(f"The pinned model {pinned} is gone. Pin another, or run: dota-draft pin --clear")
    return pinned or best_model()


@contextmanager
def saying_if_changed() -> Iterator[None]:
    """Around work that may make or remove models. It also says when a new refit does not advise."""
    before, pinned_before = readable_cards(quiet=True), pinned_model()
    try:
        yield
    finally:
        after = readable_cards(quiet=True)
        was, now = pinned_before or _advisor_among(before), pinned_model() or _advisor_among(after)
        if now and now != was and now in after:
            keep = f" To keep the earlier one: dota-draft pin {before[was].run_id[:8]}" if was and was in after else ""
            note(f"The advisor is now {after[now].run_id[:8]} ({after[now].run_name}).{keep}")
        elif was and not now:
            note("The advisor is now the starter model.")
        for path, card in after.items():
            if card.own.refit and path not in before and path != now:
                note(f"The refit {card.run_id[:8]} is not the advisor. To make it so: dota-draft pin {card.run_id[:8]}")
