"""A simulated world of 40 heroes. A teacher and the pair diagnostics cost a tenth of what they do for all of them."""

from unittest.mock import patch

from dota_draft.data import simulator
from dota_draft.draft.heroes import shipped_roster

ROSTER = dict(list(shipped_roster().items())[:40])


def small_roster():
    """Inside it, `snapshot=simulated` has those heroes."""
    return patch.object(simulator, "shipped_roster", lambda: ROSTER)


def small_matches(count, **settings):
    with small_roster():
        return simulator.simulate(simulator.Simulation(count, **settings))
