"""Log loss on all 36 states, on boards that depend only on the matches, so that every arm sees the same ones.

A view of a match shows some of its heroes, and that choice adds noise to any comparison of arms. Rotating each side's
reveal order cancels much of the noise: a small board is scored in every rotation, and a larger one in a single rotation
that differs from state to state.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.draft.boards import Masker, Scorer, pack
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import COMPLETE, STATES, TEAM_SIZE, State
from dota_draft.evaluation.small_boards import SMALL_BOARD, SmallBoards
from dota_draft.models.scoring import ViewScorer, for_matches

Rotation = tuple[int, int]  # the turns of Radiant's and of Dire's reveal order at which a view starts

_REVEAL_ORDERS = np.array(list(permutations(range(TEAM_SIZE))), dtype=np.int8)


def _rotations() -> dict[State, list[Rotation]]:
    """A larger state's view starts where the one before it ended, so that a summary shows heroes equally often.

    The states of the narrowest summary come first.
    """
    rotations, start = dict[State, list[Rotation]](), (0, 0)
    for state in dict.fromkeys([*RANKED_ROUNDS.scored, *RANKED_ROUNDS.prefix, *STATES]):
        radiant, dire = state
        if radiant + dire <= SMALL_BOARD:
            rotations[state] = list(product(range(TEAM_SIZE if radiant else 1), range(TEAM_SIZE if dire else 1)))
        else:
            rotations[state] = [start]
            start = (start[0] + radiant) % TEAM_SIZE, (start[1] + dire) % TEAM_SIZE
    return rotations


ROTATIONS = _rotations()  # those that a state's log loss averages over. The first is the state's own view


class FrozenBoards:
    """Each side of a match reveals its heroes in a random order drawn from the line-up's hash."""

    def __init__(self, matches: Matches) -> None:
        self.heroes, self.bracket = torch.from_numpy(matches.heroes), torch.from_numpy(matches.bracket)
        self.matches = matches
        self._last: tuple[Scorer, ViewScorer] | None = None
        self.won = torch.from_numpy(matches.radiant_win)
        # Each (n,): the side's row of `_REVEAL_ORDERS`, which gives each slot's turn.
        self.orders = np.divmod((lineup_hash(matches.heroes) % np.uint64(120**2)).astype(np.int32), 120)

    def visible(self, state: State, rotation: Rotation | None = None) -> Tensor:
        """(n, 10) bool: the slots of `heroes` that a view shows, by default the state's own."""
        sides = zip(self.orders, rotation or ROTATIONS[state][0], state, strict=True)
        shown = [((_REVEAL_ORDERS - start) % TEAM_SIZE < count).take(order, 0) for order, start, count in sides]
        return torch.from_numpy(np.hstack(shown))

    def at(self, state: State, rotation: Rotation | None = None) -> Tensor:
        return pack(self.heroes * self.visible(state, rotation))

    def view_scorer(self, scorer: Scorer) -> ViewScorer:
        """The last one is kept, so that a model's additive term is worked out once for all states."""
        if not self._last or self._last[0] is not scorer:
            self._last = scorer, for_matches(scorer, self.matches)
        return self._last[1]

    def logits(self, scorer: Scorer, state: State) -> Tensor:
        """(n,): on the state's own view."""
        return next(self.views(scorer, state, ROTATIONS[state][:1]))

    def views(
        self, scorer: Scorer, state: State, rotations: Sequence[Rotation], small: SmallBoards | None = None
    ) -> Iterator[Tensor]:
        """The logits (n,) in each rotation. `small` has those that the scorer has already given."""
        score = self.view_scorer(scorer)
        if sum(state) > SMALL_BOARD or score.reading_inputs:  # those inputs differ between matches with the same board
            return (score(self.visible(state, rotation), self.bracket) for rotation in rotations)
        shared = self._small_views(small or SmallBoards(score.scorer, self.matches.table_size()), state, rotations)
        if not score.term:
            return shared
        return map(score.with_term, shared, (self.visible(state, rotation) for rotation in rotations))

    def _small_views(self, small: SmallBoards, state: State, rotations: Sequence[Rotation]) -> Iterator[Tensor]:
        by_turn = []  # for each side, (5, n): its heroes in their reveal order
        for team, order in zip(np.split(self.heroes.numpy(), 2, axis=1), self.orders, strict=True):
            by_turn.append(np.take_along_axis(team, _REVEAL_ORDERS.argsort(1)[order], 1).T.copy())

        def cells(rotation: Rotation) -> np.ndarray:
            sides = zip(by_turn, rotation, state, strict=True)
            radiant, dire = (team[(start + np.arange(count)) % TEAM_SIZE] for team, start, count in sides)
            return small.cells(self.bracket.numpy(), radiant, dire)

        small.score(map(cells, rotations))
        return (small.logits(cells(rotation)) for rotation in rotations)


def match_losses(logits: Tensor, won: Tensor) -> np.ndarray:
    return F.softplus(logits.double() * (1 - 2 * won.double())).numpy()


def prefix_losses(scorer: Scorer, matches: Matches) -> np.ndarray:
    """(traces,): the mean loss over the 11 boards, from empty to complete, that each draft really passed through."""
    traced = matches.take(matches.trace_rows)
    bracket, won = map(torch.from_numpy, (traced.bracket, traced.radiant_win))
    turn, score = torch.from_numpy(matches.trace_slots.argsort(1)), for_matches(scorer, traced)
    return np.mean([match_losses(score(turn < n, bracket), won) for n in range(11)], 0)


def advantages(losses: Mapping[str, float], constant: float, folder: str = "") -> dict[str, float]:
    """Metrics for comparing runs in MLflow, which sorts charts by name, starts axes at 0 and shows two decimals.

    Each is how far a log loss lies below the constant forecast's, in thousandths of a nat. The names are
    short enough for a chart's title, and sort before `advice/`.
    """
    return {f"advantage/{folder}{name}": 1000 * (constant - loss) for name, loss in losses.items()}


def constant_losses(radiant_rate: float, won: Tensor) -> np.ndarray:
    return match_losses(torch.tensor(radiant_rate, dtype=torch.float64).logit(eps=1e-6).expand(len(won)), won)


def curve_losses(
    scorer: Scorer, validation: Matches, weights: Mapping[str, np.ndarray], count: int, radiant_rate: float
) -> Callable[[], dict[str, float]]:
    """A function that gives the scorer's current curve values, on about `count` matches spread through `validation`.

    There is a curve at 1v1, one at 5v5, and one for each of `weights`: distributions (6, 6) over the states.
    """
    sample = FrozenBoards(validation.take(np.arange(0, len(validation), -(-len(validation) // count))))
    views = {"1v1": sample.visible((1, 1)), "5v5": sample.visible(COMPLETE)}
    for name, probabilities in weights.items():
        masker = Masker(probabilities, torch.device("cpu"))
        views[name] = masker.draw(len(sample.heroes), torch.Generator().manual_seed(0))
    score = sample.view_scorer(scorer)
    constant = float(constant_losses(radiant_rate, sample.won).mean())

    def values() -> dict[str, float]:
        losses = {
            name: float(match_losses(score(view, sample.bracket), sample.won).mean()) for name, view in views.items()
        }
        return {f"curve/log_loss/{name}": losses[name] for name in losses} | advantages(losses, constant, "curve/")

    return values
