"""The controls and rivals that stand beside a model. Each is a `Scorer`, so all go through the same diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypedDict

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from torch import Tensor

from dota_draft.data.matches import lineup_hash
from dota_draft.data.pairs import PairTables
from dota_draft.draft.boards import Scorer, pack
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import Estimate, estimate, rounded
from dota_draft.models.scoring import in_chunks

_BATCH = 1 << 13
# Each ranker's key in a `Comparison`, and its label.
RANKERS = {
    "model": "Model",
    "shrunk_pairs": "Rival: shrunk pair rates",
    "raw_pairs": "Rival: raw pair rates",
    "context_hidden": "Control: context hidden",
    "baseline": "Control: baseline tier list",
    "random": "Control: random",
    "constant": "Control: constant",
}


class RankerScore(TypedDict):
    """One ranker's score, and its paired leads in percentage points."""

    score: float
    gain: Estimate  # over the baseline
    over_hidden: Estimate  # over the model with the context hidden
    over_shrunk: Estimate  # over the shrunk pair table


class Comparison(TypedDict):
    rankers: dict[str, RankerScore]
    replicates: list[float]  # the model's gain with each block left out
    replicates_over_shrunk: list[float]  # and its lead over the shrunk pair table


def compare(names: Sequence[str], scores: np.ndarray) -> Comparison:
    """`scores` is (1 + blocks, rankers): each ranker's score on all matches, then without each block."""
    by_name = dict(zip(names, scores.T, strict=True))

    def lead(name: str, rival: str) -> Estimate:
        difference = by_name[name] - by_name[rival]
        return estimate(difference[0], difference[1:])

    rankers: dict[str, RankerScore] = {
        name: {
            "score": rounded(by_name[name][0]),
            "gain": lead(name, "baseline"),
            "over_hidden": lead(name, "context_hidden"),
            "over_shrunk": lead(name, "shrunk_pairs"),
        }
        for name in names
    }

    over_baseline, over_shrunk = (
        [rounded(difference) for difference in (by_name["model"] - by_name[rival])[1:]]
        for rival in ("baseline", "shrunk_pairs")
    )
    return {"rankers": rankers, "replicates": over_baseline, "replicates_over_shrunk": over_shrunk}


def score_boards(scorer: Scorer, boards: np.ndarray, brackets: np.ndarray) -> np.ndarray:
    """Logits (n,) of a Radiant win, for boards (n, 10) whose heroes may be in any slots of their side."""
    packed = pack(torch.from_numpy(boards.astype(np.int16)))
    logits = in_chunks(scorer, packed, torch.from_numpy(brackets), _BATCH).detach().double().numpy()
    if not np.isfinite(logits).all():
        raise UserError("The model gave a score that is not finite, so it cannot rank heroes. Train it again.")
    return logits


def team_chances(scorer: Scorer, boards: np.ndarray, bracket: int) -> np.ndarray:
    """(n,): the win probability of the team in the first five slots, averaged over both sides of the map."""
    brackets = np.full(len(boards), bracket)
    as_radiant, as_dire = (score_boards(scorer, np.roll(boards, shift, 1), brackets) for shift in (0, TEAM_SIZE))
    return (expit(as_radiant) + expit(-as_dire)) / 2


@dataclass(frozen=True)
class TableScorer:
    """Adds up logits by hero and by pair, whatever the rank. Row and column 0, the empty slot, hold zeros."""

    strength: np.ndarray  # (size,)
    pairs: tuple[np.ndarray, np.ndarray] | None = None  # synergy and counter, each (size, size) as [hero, other]

    def __call__(self, boards: Tensor, brackets: Tensor) -> Tensor:
        slots = [(slot // TEAM_SIZE, heroes) for slot, heroes in enumerate(boards.numpy().T.copy()) if heroes.any()]
        total = np.zeros(len(boards))
        for side, heroes in slots:
            total += (1 - 2 * side) * self.strength[heroes]
        if self.pairs:
            for (side, heroes), (other_side, others) in combinations(slots, 2):
                table = self.pairs[side != other_side]
                total += (1 - 2 * side) * table.take(heroes * len(table) + others)
        return torch.from_numpy(total).float()


def random_scores(boards: Tensor, brackets: Tensor) -> Tensor:
    """Noise that depends only on the board."""
    return torch.from_numpy(lineup_hash(boards.numpy()) / 2.0**64 - 0.5).float()


def _logit(rate: np.ndarray) -> np.ndarray:
    return logit(np.clip(rate, 0.01, 0.99))  # a few games can be all won or all lost


def _pair_effects(
    games: np.ndarray, wins: np.ndarray, expected: np.ndarray, hero_games: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Raw and shrunk logits that each pair adds to `expected`, the logit from its two heroes' strengths.

    Pairs' true rates are taken to scatter normally around the expected ones, with the spread of greatest likelihood.
    """
    seen = hero, other = np.nonzero(games)
    count, prior = games[seen], expit(expected[seen])
    surprise = wins[seen] / count - prior
    # Both heroes' strengths were counted on these games too, which takes away part of the sampling variance.
    noise = 0.25 * np.maximum(1 / count - 1 / hero_games[hero] - 1 / hero_games[other], 0.5 / count)

    def deviance(spread: float) -> float:
        return np.sum(np.log(spread**2 + noise) + surprise**2 / (spread**2 + noise))

    spread = minimize_scalar(deviance, bounds=(0, 0.25), method="bounded").x
    raw, shrunk = np.zeros((2, *games.shape))
    raw[seen] = _logit(prior + surprise) - expected[seen]
    shrunk[seen] = _logit(prior + surprise * spread**2 / (spread**2 + 0.25 / count)) - expected[seen]
    return raw, shrunk


def rivals_and_controls(training: PairTables) -> dict[str, Scorer]:
    """The controls and rivals that need nothing but training counts."""
    games = training.hero_games
    strength = _logit(np.divide(training.hero_wins, games, out=np.full(len(games), 0.5), where=games > 0))
    synergy = _pair_effects(training.teammate_games, training.teammate_wins, strength[:, None] + strength, games)
    counter = _pair_effects(training.enemy_games, training.enemy_wins, strength[:, None] - strength, games)
    raw, shrunk = zip(synergy, counter, strict=True)
    return {
        "shrunk_pairs": TableScorer(strength, shrunk),
        "raw_pairs": TableScorer(strength, raw),
        "baseline": TableScorer(strength),
        "random": random_scores,
        "constant": TableScorer(np.zeros(len(games))),
    }


def hide_context(scorer: Scorer, heroes: np.ndarray, rank_mix: np.ndarray) -> Scorer:
    """The model's own tier list: each of `heroes` scored alone on the board."""
    boards = np.pad(heroes[:, None], ((0, 0), (0, 9)))
    chance = sum(share * team_chances(scorer, boards, bracket) for bracket, share in enumerate(rank_mix) if share)
    strength = np.zeros(heroes.max() + 1)
    strength[heroes] = logit(np.clip(chance, 1e-12, 1 - 1e-12))
    return TableScorer(strength)
