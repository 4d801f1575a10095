"""Made-up matches of the day after the starter's, won as the starter expects."""

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.models import STARTER_FILE
from dota_draft.models.saved import load_model

STARTER = load_model(STARTER_FILE)
SECONDS_APART, IDS_A_SECOND = 10, 18


def matches_after_starter(count, seed=0, kept=1.0):
    """`kept` scales the starter's logits, as a patch might."""
    random, heroes = np.random.default_rng(seed), np.flatnonzero(STARTER.hero_games).astype(np.int16)
    picks = heroes[random.random((count, len(heroes))).argsort(1)[:, :10]]
    lineups = np.sort(picks.reshape(-1, 5)).reshape(-1, 10)
    brackets = random.integers(1, 8, count, dtype=np.uint8)
    won = random.random(count) < (kept * STARTER.score(lineups, brackets)).sigmoid().numpy()
    later, own = 86_400 + SECONDS_APART * np.arange(count), STARTER.card.own
    ids, starts = own.match_ids[1] + IDS_A_SECOND * later, own.start_times[1] + later
    no_traces = np.zeros(0, np.int64), np.zeros((0, 10), np.int8)
    return Matches(lineups, won, brackets, ids, starts, np.zeros(count, np.int32), *no_traces)
