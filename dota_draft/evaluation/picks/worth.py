"""The worth of the first recommendation: the win chance that a ranker's first choice adds to the tier list's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np
from scipy.special import expit

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, Blocks, block_edges, rounded
from dota_draft.evaluation.picks.decisions import PICKS, Decisions, drafts_of
from dota_draft.evaluation.picks.judge import Judge
from dota_draft.evaluation.picks.rankers import TableScorer, rivals_and_controls
from dota_draft.evaluation.picks.terms import Terms

Pool = int | Literal["all"]  # how many heroes the player can play
POOL = 10
FEWEST_MATCHES = 1000  # with fewer, an interval is several points wide
# These bound the cost. Larger splits are sampled evenly.
MOST_MATCHES = 200_000  # whose outcomes judge
DECIDING_MATCHES = 4096  # for each pick number. Each gives two decisions
CONTROLS = ("shrunk_pairs", "baseline", "random")
_LEAST_ERROR = 0.05  # logits, about the spread of real pair effects


class PickWorth(TypedDict):
    """In points of win chance over the tier list's choice."""

    claim: float  # by the ranker's own forecasts
    by_block: list[float]  # their mean is the worth


class Worth(TypedDict):
    pool: Pool
    matches: int  # whose outcomes judge
    undefined: str | None
    rankers: dict[str, dict[str, PickWorth]]  # the model and the CONTROLS, then by PICKS


def checked_pool(pool: object) -> Pool:
    if pool == "all":
        return "all"
    if not isinstance(pool, int) or pool < 2:
        raise UserError(f"pool={pool} must be a number of heroes, at least 2, or pool=all.")
    return pool


def no_worth(pool: Pool, reason: str) -> Worth:
    return {"pool": pool, "matches": 0, "undefined": reason, "rankers": {}}


def worth_blocks(result: PickWorth, matches: int = 1) -> Blocks:
    sizes = np.full(len(result["by_block"]), matches / len(result["by_block"]))
    return Blocks(np.array(result["by_block"]) * sizes, sizes)


@dataclass(frozen=True)
class Offer:
    """Decisions at one pick number, each with the pool of its player."""

    decisions: Decisions
    pools: np.ndarray  # (2n, pool)

    def logits(self, ranker: Scorer) -> np.ndarray:
        """(2n, pool): the logit that the ranker gives the player's team with each hero."""
        return self.decisions.score({"ranker": ranker}, self.pools)[0]

    def finished(self, rows: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """(rows, 10): those decisions' finished drafts, in which the player took the pool's hero at `choices`."""
        others = self.decisions.others[rows]
        return np.where(others == 0, self.pools[rows, choices[rows], None], others)


def draw_pools(unavailable: np.ndarray, games: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """(n, size): different heroes, drawn in proportion to their `games`. If too few are free, the first repeats."""
    heroes = np.flatnonzero(games).astype(np.int16)
    waits = random.standard_exponential((len(unavailable), len(heroes)), np.float32) / games[heroes].astype(np.float32)
    is_taken = np.zeros((len(unavailable), max(len(games), unavailable.max() + 1)), bool)
    np.put_along_axis(is_taken, unavailable, True, 1)
    waits[is_taken[:, heroes]] = np.inf
    first = waits.argsort(1)[:, :size]
    return heroes[np.where(np.take_along_axis(waits, first, 1) < np.inf, first, first[:, :1])]


def draw_offers(
    matches: Matches, pool: Pool, eagerness: np.ndarray | None = None, draft_format: DraftFormat = RANKED_ROUNDS
) -> list[Offer]:
    """One for each pick number. Where there are enough matches, each takes its decisions from different ones."""
    games, offers = np.bincount(matches.heroes.ravel()), []
    for pick in range(TEAM_SIZE):
        random, deciding = np.random.default_rng([1, pick]), _evenly(matches, DECIDING_MATCHES, pick / TEAM_SIZE)
        decisions = drafts_of(deciding, random, eagerness, draft_format).decisions(pick)
        pools = draw_pools(decisions.unavailable, games, len(games) if pool == "all" else pool, random)
        offers.append(Offer(decisions, pools))
    return offers


def _evenly(matches: Matches, most: int, offset: float = 0) -> Matches:
    """At most so many, spread through `matches`. `offset` moves them all by that share of the gap between two."""
    if len(matches) <= most:
        return matches
    return matches.take(((np.arange(most) + offset) * len(matches) / most).astype(int))


def _by_block(values: np.ndarray) -> np.ndarray:
    """(n, ...) -> (blocks, ...) in points, such that their mean is the sum of `values`."""
    return 100 * GAIN_BLOCKS * np.add.reduceat(values, block_edges(len(values), GAIN_BLOCKS)[:-1], dtype=float)


class Appraiser:
    """All that does not depend on the ranker. The tier list and the judge's start are counted on `reference`."""

    def __init__(
        self,
        matches: Matches,
        reference: Matches,
        pool: Pool,
        eagerness: np.ndarray | None = None,
        draft_format: DraftFormat = RANKED_ROUNDS,
    ) -> None:
        self.pool, self.matches = pool, _evenly(matches, MOST_MATCHES)
        counts = count_pairs(reference, max(reference.table_size(), matches.table_size()))
        self.rivals = rivals_and_controls(counts)
        start, radiant_wins = self.rivals["shrunk_pairs"], int(reference.radiant_win.sum())
        assert isinstance(start, TableScorer)
        side_advantage = np.log((radiant_wins + 1) / (len(reference) - radiant_wins + 1))
        heroes = np.union1d(np.flatnonzero(counts.hero_games), self.matches.heroes)
        self.terms = Terms(heroes, start, counts)
        self.judge = Judge(self.matches, self.terms, side_advantage)
        # One draw of how the truth may differ from the start: in each cell, by its own size and by a usual pair effect.
        spreads = np.hypot(_LEAST_ERROR, self.terms.start) * self.terms.of_table(np.ones(len(heroes) ** 2))
        self.start_error = np.random.default_rng(0).normal(0, spreads)
        self.offers = draw_offers(self.matches, pool, eagerness, draft_format)
        self.tier_choices = [offer.logits(self.rivals["baseline"]).argmax(1) for offer in self.offers]

    def _ask(self, ranker: Scorer, offer: Offer, tier_choices: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The question for the judge, each match's part of the start's answer to it, and the ranker's claim."""
        logits, count = offer.logits(ranker), len(tier_choices)
        choices = logits.argmax(1)
        rows = np.flatnonzero(choices != tier_choices)
        claim = np.sum(expit(logits[rows, choices[rows]]) - expit(logits[rows, tier_choices[rows]])) / count

        brackets, signs = offer.decisions.brackets[rows], 1 - 2 * offer.decisions.sides[rows]
        own, tier = (self.terms.of(offer.finished(rows, each), brackets) for each in (choices, tier_choices))
        own_logits, tier_logits = own @ self.judge.start, tier @ self.judge.start
        midway = expit((own_logits + tier_logits) / 2)
        slopes = signs * midway * (1 - midway) / count
        answers = np.bincount(rows, slopes * (own_logits - tier_logits), count)
        # Other decisions would give another mean. True gains scatter more than the start's do, by its error.
        errors = np.bincount(rows, slopes * (own @ self.start_error - tier @ self.start_error), count)
        by_decision = answers + errors - errors.mean()
        return own.T @ slopes - tier.T @ slopes, by_decision.reshape(2, -1).sum(0), claim

    def by_pick(self, ranker: Scorer) -> dict[str, PickWorth]:
        asked = [self._ask(ranker, *each) for each in zip(self.offers, self.tier_choices, strict=True)]
        questions, answers, claims = (np.stack(part, -1) for part in zip(*asked, strict=True))
        by_block = _by_block(answers) + _by_block(self.judge.corrections(questions))
        return {
            pick: {"claim": rounded(claim), "by_block": [rounded(value) for value in blocks]}
            for pick, claim, blocks in zip(PICKS, _with_mean(100 * claims), _with_mean(by_block), strict=True)
        }

    @cached_property
    def controls(self) -> dict[str, dict[str, PickWorth]]:
        return {name: self.by_pick(self.rivals[name]) for name in CONTROLS}

    def worth(self, scorer: Scorer) -> Worth:
        rankers = {"model": self.by_pick(scorer), **self.controls}
        return {"pool": self.pool, "matches": len(self.matches), "undefined": None, "rankers": rankers}


def _with_mean(table: np.ndarray) -> np.ndarray:
    """(..., pick numbers) -> (PICKS, ...)"""
    return np.concatenate([table.T, table.mean(-1)[None]])
