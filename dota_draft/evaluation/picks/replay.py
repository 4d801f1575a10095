"""The replay score: did teams do better when a ranker preferred their actual pick to a sampled alternative?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from scipy.special import expit

from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.draft.boards import Scorer
from dota_draft.draft.orders import draw_pick_numbers
from dota_draft.draft.states import TEAM_SIZE, VIEWS
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, MIN_MATCHES, block_edges, leave_out
from dota_draft.evaluation.picks.rankers import Comparison, compare, score_boards
from dota_draft.terminal import progress_bar

PICKS = (*(str(number + 1) for number in range(TEAM_SIZE)), "all")
_CHUNK = 1 << 14


class Replay(TypedDict):
    matches: int  # each gives ten decisions
    traced: int  # of those, replayed in their real order
    skipped: int  # matches with a hero that has no training games
    undefined: str | None
    picks: dict[str, Comparison]  # by PICKS: the team's pick number, and all five together. Scores in points


@dataclass(frozen=True)
class Decisions:
    """One pick number in n matches: Radiant's n decisions, then Dire's."""

    boards: np.ndarray  # (2n, 10): what the player saw. The last slot of the player's team is always empty
    brackets: np.ndarray  # (2n,)
    picked: np.ndarray  # (2n,)

    @property
    def sides(self) -> np.ndarray:
        return np.repeat([0, 1], len(self.boards) // 2)

    def score(self, rankers: Mapping[str, Scorer], candidates: np.ndarray) -> np.ndarray:
        """(rankers, 2n, k): the logit of the picking team's win with each of `candidates` (2n, k) inserted."""
        boards = np.repeat(self.boards[:, None], candidates.shape[1], 1)
        boards[np.arange(len(boards)), :, TEAM_SIZE * (self.sides + 1) - 1] = candidates
        boards, brackets = boards.reshape(-1, 2 * TEAM_SIZE), self.brackets.repeat(candidates.shape[1])
        # Early picks repeat the same few boards. Scoring each once also makes a hero tie exactly with itself.
        _, distinct, copies = np.unique(lineup_hash(boards) + brackets, return_index=True, return_inverse=True)
        logits = np.stack([score_boards(ranker, boards[distinct], brackets[distinct]) for ranker in rankers.values()])
        return logits[:, copies].reshape(-1, *candidates.shape) * (1 - 2 * self.sides)[:, None]


def pick_orders(matches: Matches, random: np.random.Generator, eagerness: np.ndarray | None = None) -> np.ndarray:
    """(n, 2, 5): each team's heroes in the order picked: the real one where there is a trace.

    Elsewhere it is drawn as `mask=order` draws it, from each hero's `eagerness`. Without it, any order is as likely.
    """
    turns = random.random((len(matches), 2 * TEAM_SIZE))
    if eagerness is not None:
        turns = draw_pick_numbers(torch.from_numpy(eagerness[matches.heroes]), torch.from_numpy(turns)).numpy()
    turns[matches.trace_rows] = matches.trace_slots.argsort(1)
    teams = (len(matches), 2, TEAM_SIZE)
    return np.take_along_axis(matches.heroes.reshape(teams), turns.reshape(teams).argsort(2), 2)


def rebuild(orders: np.ndarray, brackets: np.ndarray, pick: int) -> Decisions:
    """Both teams' decisions at their pick number `pick`, from 0. Enemy picks of the same round are hidden."""
    seen = np.array([VIEWS[pick], VIEWS[pick][::-1]])  # [who picks, whose heroes]
    boards = orders * (np.arange(TEAM_SIZE) < seen[:, None, :, None])
    return Decisions(boards.reshape(-1, 2 * TEAM_SIZE), np.tile(brackets, 2), orders[:, :, pick].T.ravel())


def has_only(matches: Matches, heroes: np.ndarray) -> np.ndarray:
    """(n,): whether all ten of a match's heroes are among `heroes`."""
    return np.isin(np.arange(matches.table_size()), heroes)[matches.heroes].all(1)


def draw_alternatives(
    lineups: np.ndarray, picked: np.ndarray, lots: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """(n, count) draws from `lots`, none among the match's other nine heroes. The actual pick may be drawn."""
    others = np.where(lineups == picked[:, None], 0, lineups)
    drawn, pending = np.empty(len(picked) * count, np.int16), np.arange(len(picked) * count)
    while len(pending):
        drawn[pending] = lots[random.integers(len(lots), size=len(pending))]
        pending = pending[(others[pending // count] == drawn[pending, None]).any(1)]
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
) -> Replay:
    """`adjuster` forecasts the result from the board before the pick, for all rankers alike. It knows no side bias."""
    usable = has_only(matches, heroes)
    count, traced = int(usable.sum()), int(usable[matches.trace_rows].sum())
    result = Replay(matches=count, traced=traced, skipped=len(matches) - count, undefined=None, picks={})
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
            orders = pick_orders(chunk, random, eagerness)[kept]
            lineups, won = np.tile(chunk.heroes[kept], (2, 1)), np.tile(chunk.radiant_win[kept], 2)
            block = np.tile(np.searchsorted(edges, done + np.arange(len(orders)), "right") - 1, 2)
            done += len(orders)
            for pick in range(TEAM_SIZE if len(orders) else 0):
                decisions = rebuild(orders, chunk.bracket[kept], pick)
                drawn = draw_alternatives(lineups, decisions.picked, lots, alternatives, random)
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
