"""Which model advises."""

from pathlib import Path

from dota_draft.advisor.preferences import pinned_model
from dota_draft.advisor.provenance import is_ranked
from dota_draft.errors import UserError
from dota_draft.models.card import Card
from dota_draft.models.saved import read_card
from dota_draft.terminal import note
from dota_draft.tracking.finding import find_model, local_models

_HOW_TO_GET_ONE = (
    "Get matches with `dota-draft collect` and `dota-draft snapshot --name NAME` (or `dota-draft ingest FILE --name "
    "NAME`), then run `dota-draft train recipe=best refit=true`."
)


def _readable_cards() -> dict[Path, Card]:
    cards = {}
    for path in local_models():
        try:
            cards[path] = read_card(path)
        except UserError as error:
            note(f"Passing over a model: {error}")
    return cards


def best_model() -> Path:
    """The lowest scored-state validation loss on the real, ranked snapshot with the latest matches."""
    cards = _readable_cards()
    sound = {
        path: card
        for path, card in cards.items()
        if is_ranked(card) and not card.simulated and not card.worse_than_constant
    }
    if not cards:
        raise UserError(f"There is no model here yet; an exported one works with --model FILE.\n{_HOW_TO_GET_ONE}")
    if not sound:
        example = min(cards.values(), key=lambda card: card.val_log_loss["scored"]).run_id[:8]
        raise UserError(
            "Every model here is simulated, from another game mode, or worse than a constant forecast on some board, "
            f"so it advises only when named, as with --model {example}.\n{_HOW_TO_GET_ONE}"
        )
    latest = max(sound.values(), key=lambda card: (card.snapshot_last_start or 0, card.snapshot_created))
    rivals = [path for path, card in sound.items() if card.own.snapshot_hash == latest.own.snapshot_hash]
    # A refit quotes its twin's losses, and wins that tie because it has seen more matches.
    return min(rivals, key=lambda path: (sound[path].val_log_loss["scored"], not sound[path].own.refit))


def choose_model(reference: str | Path | None) -> Path:
    """The named model, else the pinned one, else the best."""
    if reference is not None:
        return find_model(str(reference))
    pinned = pinned_model()
    if pinned and not pinned.is_file():
        raise UserError(f"The pinned model {pinned} is gone. Pin another, or run: dota-draft pin --clear")
    return pinned or best_model()
