"""A model's members: the saved models that a user's code builds it from, as an ensemble does.

A model must not be judged on matches that a member trained on. Code can reach a saved model in many ways, so each model
reports itself when it is opened or called.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from torch import nn

from dota_draft.errors import UserError
from dota_draft.models.card import Card

_collected: ContextVar[dict[str, Card] | None] = ContextVar("members", default=None)


@contextmanager
def collecting_members() -> Iterator[dict[str, Card]]:
    """Gives the card, by run id, of every saved model that is opened or called inside the block."""
    cards: dict[str, Card] = {}
    token = _collected.set(cards)
    try:
        yield cards
    finally:
        _collected.reset(token)


@contextmanager
def using_only(members: Sequence[Card], code: str) -> Iterator[None]:
    """Refuses any other saved model that `code` opens or calls inside the block."""
    with collecting_members() as used:
        yield
    if unchecked := used.keys() - {card.run_id for card in members}:
        raise UserError(
            f"{code} uses model {min(unchecked)[:8]}, which may have seen held-out matches. It was not checked, "
            "because a trial run on a few matches did not open it. Open the model first, however few the matches are."
        )


def follow(network: nn.Module, card: Card) -> None:
    """Make a newly opened saved model report itself, now and whenever it is called."""
    _report(card)
    network.register_forward_pre_hook(partial(_report, card))


def _report(card: Card, *_: object) -> None:
    if (cards := _collected.get()) is not None:
        cards[card.run_id] = card
