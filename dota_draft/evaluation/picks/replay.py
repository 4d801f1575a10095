"""The replay score: did teams do better when a ranker preferred their actual pick to a sampled alternative?"""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from scipy.special import expit

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, MIN_MATCHES, block_edges, leave_out
from dota_draft.evaluation.picks.decisions import PICKS, drafts_of, has_only
from dota_draft.evaluation.picks.rankers import Comparison, compare, score_boards
from dota_draft.terminal import progress_bar

_CHUNK = 1 << 14


class Replay(TypedDict):
    matches: int  # each gives ten decisions
    traced: int  # of those, replayed with each team's picks in their real order
    draft_format: dict[str, Any]  # of the `DraftFormat` that says which enemies were seen
    skipped: int  # matches with a hero that has no training games
    undefined: str | None
    picks: dict[str, Comparison]  # by PICKS: the team's pick number, and all five together. Scores in points


def draw_alternatives(unavailable: np.ndarray, lots: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(n, count) draws from `lots`, none among that row's `unavailable` heroes. The actual pick may be drawn."""
    drawn, pending = np.empty(len(unavailable) * count, np.int16), np.arange(len(unavailable) * count)
    while len(pending):
        drawn[pending] = lots[random.integers(len(lots), size=len(pending))]
        pending = pending[(unavailable[pending // count] == drawn[pending, None]).any(1)]
    return drawn.reshape(-1, count)


def _gap(sums: np.ndarray) -> np.ndarray:
    """Twice the covariance of surprise and preference, in points, from sums (..., 4, rankers)."""
    count, surprise, preference, product = np.moveaxis(sums, -2, 0)
    return 200 * (product / count - surprise * preference / count**2)


def replay(
    rankers: Mapping[str, Scorer],
    adjuster: Scorer,
    matches: Matches,
    heroes: np.ndarray,
    alternatives: int,
    eagerness: np.ndarray | None = None,
    draft_format: DraftFormat = RANKED_ROUNDS,
) -> Replay:
    """`adjuster` forecasts the result from the board before the pick, for all rankers alike. It knows no side bias."""
    usable = has_only(matches, heroes)
    count, traced = int(usable.sum()), int(usable[matches.trace_rows].sum())
    result = Replay(
        matches=count,
        traced=traced,
        draft_format=draft_format.as_dict(),
        skipped=len(matches) - count,
        undefined=None,
        picks={},
    )
    if count < MIN_MATCHES:
        return {**result, "undefined": f"it needs {MIN_MATCHES} held-out matches of trained heroes, and has {count}."}

    lots = matches.heroes[usable].ravel()  # alternatives are as popular as actual picks
    radiant_wins = int(matches.radiant_win.sum())
    side_advantage = np.log((radiant_wins + 1) / (len(matches) - radiant_wins + 1))
    edges, done = block_edges(count, GAIN_BLOCKS), 0
    sums = np.zeros((len(edges) - 1, TEAM_SIZE, 4, len(rankers)))
    with progress_bar() as bar:
        for start in bar.track(range(0, len(matches), _CHUNK), description="Replaying drafts"):
            chunk, kept = matches[start : start + _CHUNK], usable[start : start + _CHUNK]
            random = np.random.default_rng([0, start])
            drafts = drafts_of(chunk, random, eagerness, draft_format)[kept]
            won = np.tile(chunk.radiant_win[kept], 2)
            block = np.tile(np.searchsorted(edges, done + np.arange(kept.sum()), "right") - 1, 2)
            done += int(kept.sum())
            for pick in range(TEAM_SIZE if kept.any() else 0):
                decisions = drafts.decisions(pick)
                drawn = draw_alternatives(decisions.unavailable, lots, alternatives, random)
                scores = decisions.score(rankers, np.column_stack([decisions.picked, drawn]))
                preference = np.sign(scores[..., :1] - scores[..., 1:]).mean(2)
                forecast = expit(side_advantage + score_boards(adjuster, decisions.boards, decisions.brackets))
                surprise = (won - forecast) * (1 - 2 * decisions.sides)
                for ranker, liked in enumerate(preference):
                    for term, values in enumerate((None, surprise, liked, surprise * liked)):
                        sums[:, pick, term, ranker] += np.bincount(block, values, len(sums))
    result["picks"] = compare_picks(list(rankers), _gap(leave_out(sums)))
    return result


def compare_picks(names: list[str], scores: np.ndarray) -> dict[str, Comparison]:
    """From scores (1 + blocks, pick numbers, rankers): a comparison for each pick number, and one for their mean."""
    tables = [*scores.swapaxes(0, 1), scores.mean(1)]
    return {pick: compare(names, table) for pick, table in zip(PICKS, tables, strict=True)}
