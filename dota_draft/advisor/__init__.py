"""Ranked, explained picks: `Advisor.load().advise(enemies=["necro"], allies=["cm"])`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dota_draft.advisor.advising import Advisor
    from dota_draft.advisor.answer import Advice

__all__ = ["Advice", "Advisor"]


def __getattr__(name: str) -> Any:
    """Import these names on first use. They need torch, and finding out which model advises does not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.advising"), name)
