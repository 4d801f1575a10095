"""Ranked, explained picks: `Advisor.load().advise(enemies=["necro"], allies=["cm"])`."""

from dota_draft.advisor.advising import Advisor
from dota_draft.advisor.answer import Advice

__all__ = ["Advice", "Advisor"]
