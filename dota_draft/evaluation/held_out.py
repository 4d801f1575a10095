"""What a measure is given besides the scorer: held-out matches, and what is known of the training ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import PairTables
from dota_draft.data.snapshot import Snapshot, Span
from dota_draft.draft.boards import Scorer
from dota_draft.draft.states import STATES, State, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.evaluation.overlap import check_unseen, trained_on
from dota_draft.evaluation.small_boards import SmallBoards
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import check_hero_ids

Result = TypeVar("Result")
_STATES = {state_name(state): state for state in STATES}


def read_state(name: str) -> State:
    if name not in _STATES:
        raise UserError(f"'{name}' is not a state. Write the visible Radiant and Dire heroes, from 0v0 to 5v5.")
    return _STATES[name]


@dataclass(frozen=True)
class HeldOut(Matches):
    """The fields and columns of `Matches`, and the boards that every arm is scored on."""

    snapshot: Snapshot
    split: str
    counts: PairTables  # of the matches that the model trained on
    radiant_rate: float  # of those matches: the constant forecast
    training: Matches | None = None  # those matches, if they are in this snapshot
    fold: Span | None = None  # the snapshot's rows, if only a part of the split is held out
    memo: dict[object, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def frozen(self) -> FrozenBoards:
        return FrozenBoards(self)

    def boards(self, state: str = "5v5") -> Tensor:
        """(n, 10) int64: each match with that many heroes visible. Its line-up alone decides which heroes those are."""
        return self.frozen.at(read_state(state)).long()

    @property
    def brackets(self) -> Tensor:
        """(n,) int64, to go with `boards`."""
        return torch.from_numpy(self.bracket).long()

    def chances(self, scorer: Scorer, state: str = "5v5") -> np.ndarray:
        """(n,): the scorer's probability of a Radiant win on `boards(state)`."""
        return self.frozen.logits(scorer, read_state(state)).double().sigmoid().numpy()

    def remembering(self, scorer: Scorer) -> SmallBoards:
        """The scorer, with the small boards that earlier measures asked it for. It must not have changed since."""
        if SmallBoards not in self.memo or self.memo[SmallBoards].scorer is not scorer:
            self.memo[SmallBoards] = SmallBoards(scorer, len(self.counts.hero_games))
        return self.memo[SmallBoards]

    @property
    def reference(self) -> Matches:
        """The snapshot's matches that any arm could train on, whether or not this model used them all."""
        manifest = self.snapshot.manifest
        if self.fold:
            return self.snapshot.select([(0, self.fold[0]), (self.fold[1], manifest.rows("trainval")[1])])
        return self.snapshot.select([(0, 0) if self.split == "trainval" else manifest.rows("train")])

    def only(self, rows: np.ndarray) -> "HeldOut":
        return replace(self, **vars(self.take(rows)), memo={})


def held_out_for(model: SavedModel, snapshot: Snapshot, split: str, fold: Span | None = None) -> HeldOut:
    """A split, or the rows `fold` of it. Raises if the model may have trained on them."""
    card, matches = model.card, snapshot.select([fold or snapshot.manifest.rows(split)])
    if not len(matches):
        raise UserError(f"The {split} split of '{snapshot.manifest.name}' is empty. Use a snapshot with more matches.")
    check_unseen(card, snapshot, split, fold)
    check_hero_ids(int(matches.heroes.max()), len(model.pairs.hero_games))
    trained_here = card.own.snapshot_hash == snapshot.manifest.hash
    return HeldOut(
        **vars(matches),
        snapshot=snapshot,
        split=split,
        counts=model.pairs,
        radiant_rate=card.radiant_rate,
        training=trained_on(card.own, snapshot) if trained_here else None,
        fold=fold,
    )


def once(function: Callable[[HeldOut], Result]) -> Callable[[HeldOut], Result]:
    """Cache a function of the matches that does not depend on the scorer, so that a study's runs share the result."""

    @wraps(function)
    def remembered(matches: HeldOut) -> Result:
        if function not in matches.memo:
            matches.memo[function] = function(matches)
        return matches.memo[function]

    return remembered
