"""Boosted trees that LightGBM fits. Only fitting needs LightGBM.

Two things make them a strong baseline. They start from a linear model, because trees are slow to learn that a hundred
strengths add up. And they see each board from both sides, so that a match teaches them about both teams.
"""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, require
from dota_draft.training.batches import TrainingExamples
from dota_draft.trees.forest import MAX_LEAVES, Forest

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_SIDES = np.repeat([1, -1], TEAM_SIZE).astype(np.float32)
# After a feature for each hero: the side that is rated, its lead in visible heroes, all visible heroes, and the rank.
_FURTHER_FEATURES = 4
_SET_ASIDE = 0.1  # of the training matches, to choose the number of trees
_LINEAR_L2 = 80.0  # with every match counted from both sides, a prior of 0.16 logits on a strength
_NEWTON_STEPS = 5


def require_lightgbm() -> None:
    if not find_spec("lightgbm"):
        raise UserError('Training arch=lightgbm needs LightGBM. In the project\'s folder: pip install ".[lightgbm]"')


def _features(boards: Tensor, bracket: Tensor, heroes: int) -> tuple[np.ndarray, np.ndarray]:
    """(2n, 14) features and their values: the boards as Radiant sees them, then as Dire does.

    A hero is 1 on the team that is rated, and -1 on the other.
    """
    ids, count = boards.cpu().numpy(), len(boards)
    signs = (ids > 0) * _SIDES
    signed = np.column_stack([signs, np.ones(count), signs.sum(1)])
    shared = np.column_stack([(ids > 0).sum(1), bracket.cpu().numpy()])
    further = np.broadcast_to(heroes + np.arange(_FURTHER_FEATURES), (count, _FURTHER_FEATURES))
    features = np.hstack([ids, further], dtype=np.int32)
    values = np.vstack([np.hstack([side * signed, shared], dtype=np.float32) for side in (1, -1)])
    return np.tile(features, (2, 1)), values


@dataclass(frozen=True)
class _Table:
    """Masked boards from both sides, a row each."""

    features: "csr_matrix"
    target: np.ndarray
    weight: np.ndarray  # the views of a match share its weight, so that a penalty does not depend on their number
    offset: np.ndarray  # logits: the additive term of any inputs

    @classmethod
    def of(cls, examples: TrainingExamples, views: int, heroes: int) -> "_Table":
        from scipy.sparse import csr_matrix  # imported here, because advice does not need it

        batch = examples.draw(views)
        features, values = _features(batch.boards, batch.bracket, heroes)
        starts = np.arange(len(features) + 1) * features.shape[1]
        matrix = csr_matrix((values.ravel(), features.ravel(), starts), (len(features), heroes + _FURTHER_FEATURES))
        matrix.eliminate_zeros()
        target = batch.target.numpy()
        weight = np.ones_like(target) if batch.weight is None else batch.weight.numpy()
        offset = np.zeros_like(target) if batch.offset is None else batch.offset.numpy()
        return cls(matrix, np.append(target, 1 - target), np.tile(weight, 2) / views, np.append(offset, -offset))

    def linear_fit(self) -> np.ndarray:
        """A logistic regression's weights. Each Newton step takes the curvature at even odds, the most it can be."""
        features, weights = self.features, np.zeros(self.features.shape[1])
        curvature = (features.T @ features.multiply(self.weight[:, None] / 4.0)).toarray()
        curvature = curvature + _LINEAR_L2 * np.eye(len(weights))
        for _ in range(_NEWTON_STEPS):
            errors = self.weight * (self.target - 1 / (1 + np.exp(-self.offset - features @ weights)))
            weights += np.linalg.solve(curvature, features.T @ errors - _LINEAR_L2 * weights)
        return weights

    def on_top_of(self, linear: np.ndarray) -> Any:
        import lightgbm

        start = self.offset + self.features @ linear
        return lightgbm.Dataset(self.features, self.target, weight=self.weight, init_score=start)


class BoostedTrees(nn.Module):
    """`conf/arch/lightgbm.yaml` explains the settings."""

    def __init__(
        self,
        heroes: int,
        trees: int = 3000,
        patience: int | None = 100,
        leaves: int = 32,
        learning_rate: float = 0.3,
        l2: float = 1000.0,
        min_leaf: int = 20,
        feature_fraction: float = 1.0,
        views: int = 8,
        enough_boards: int = 1_000_000,
    ) -> None:
        super().__init__()
        counts = {"trees": trees, "min_leaf": min_leaf, "views": views, "enough_boards": enough_boards}
        for key, count in counts.items():
            require(f"arch.{key}", count, whole=True, at_least=1)
        if patience is not None:
            require("arch.patience", patience, whole=True, at_least=1)
        require("arch.leaves", leaves, whole=True, at_least=2, at_most=MAX_LEAVES)
        require("arch.learning_rate", learning_rate, above=0)
        require("arch.l2", l2, at_least=0)
        require("arch.feature_fraction", feature_fraction, above=0, at_most=1)
        self.heroes, self.trees, self.patience, self.leaves = heroes, trees, patience, leaves
        self.min_leaf, self.views, self.enough_boards = min_leaf, views, enough_boards
        self.settings = {"learning_rate": learning_rate, "lambda_l2": l2, "feature_fraction": feature_fraction}
        self.linear = nn.Buffer(torch.zeros(heroes + _FURTHER_FEATURES))
        self.forest = Forest()

    def fit(self, examples: TrainingExamples) -> None:
        """Choose the number of trees on matches set aside, and then fit that many to every match."""
        require_lightgbm()
        import lightgbm

        views = min(self.views, math.ceil(self.enough_boards / len(examples))) if examples.masked else 1
        settings = self.settings | {
            "objective": "cross_entropy",  # which takes a teacher's probabilities too
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.min_leaf * views,
            "use_missing": False,  # so that every split is a plain threshold
            "seed": examples.seed % 2**31,
            "deterministic": True,
            "force_row_wise": True,  # it would otherwise choose by timing both ways
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        trees = self.trees
        if self.patience:
            rest, aside = (_Table.of(part, views, self.heroes) for part in examples.split(_SET_ASIDE))
            linear, stop = rest.linear_fit(), lightgbm.early_stopping(self.patience, verbose=False)
            trial = lightgbm.train(settings, rest.on_top_of(linear), trees, [aside.on_top_of(linear)], callbacks=[stop])
            trees = trial.best_iteration
        table = _Table.of(examples, views, self.heroes)
        linear = table.linear_fit()
        fitted = lightgbm.train(settings, table.on_top_of(linear), trees).dump_model()["tree_info"]
        self.linear.copy_(torch.from_numpy(linear))
        self.forest = Forest([tree["tree_structure"] for tree in fitted], self.leaves)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        features, values = _features(boards, bracket, self.heroes)
        logits = (self.linear.cpu().numpy()[features] * values).sum(1) + self.forest(features, values)
        for_radiant, for_dire = torch.from_numpy(logits).to(boards.device).chunk(2)
        return (for_radiant - for_dire) / 2
