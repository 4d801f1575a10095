"""What a measure is given besides the scorer: held-out matches, and what is known of the training ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import PairTables
from dota_draft.data.snapshot import Snapshot, Span
from dota_draft.draft.boards import Scorer
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import STATES, State, state_name
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.jackknife import MIN_MATCHES
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.evaluation.overlap import check_unseen, trained_rows
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import check_hero_ids

Result = TypeVar("Result")
_STATES = {state_name(state): state for state in STATES}
BREAKDOWNS = ("rank", "date", "length")
_MOST_PERIODS = 8
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_PERIODS = (
    *(minutes * _MINUTE for minutes in (2, 5, 15, 30)),
    *(hours * _HOUR for hours in (1, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14, 30, 90, 365, 3650)),
)
_LENGTHS = {0: "under 30 min", 30: "30 to 35 min", 35: "35 to 40 min", 40: "40 to 50 min", 50: "50 min or more"}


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
    memo: dict[object, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def frozen(self) -> FrozenBoards:
        return FrozenBoards(self)

    def boards(self, state: str = "5v5") -> Tensor:
        """(n, 10) int64: each match with that many heroes visible. Which ones depends only on its line-up."""
        return self.frozen.at(read_state(state)).long()

    @property
    def brackets(self) -> Tensor:
        """(n,) int64, to go with `boards`."""
        return torch.from_numpy(self.bracket).long()

    def chances(self, scorer: Scorer, state: str = "5v5") -> np.ndarray:
        """(n,): the scorer's probability of a Radiant win on `boards(state)`."""
        return self.frozen.logits(scorer, read_state(state)).double().sigmoid().numpy()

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
        training=snapshot.select(trained_rows(card.own, snapshot)) if trained_here else None,
    )


def once(function: Callable[[HeldOut], Result]) -> Callable[[HeldOut], Result]:
    """For what does not depend on the scorer, so that the runs of a study share it."""

    @wraps(function)
    def remembered(matches: HeldOut) -> Result:
        if function not in matches.memo:
            matches.memo[function] = function(matches)
        return matches.memo[function]

    return remembered


def checked_breakdown(by: str) -> str:
    if by not in BREAKDOWNS:
        raise unknown("breakdown", by, BREAKDOWNS)
    return by


def parts(matches: HeldOut, by: str) -> list[tuple[int, str, np.ndarray]]:
    """Each part's place in their order, its label and its rows. A match that lacks the field is in none."""
    if by == "rank":
        places = np.where(matches.bracket > 0, matches.bracket.astype(int), -1)
        labels = {place: medal.title() for place, medal in enumerate(MEDALS)}
    elif by == "length":
        places = np.searchsorted(np.array(list(_LENGTHS)) * _MINUTE, matches.duration, "right") - 1
        places[matches.duration == 0] = -1
        labels = dict(enumerate(_LENGTHS.values()))
    else:
        period = _period(matches)
        places = np.where(matches.start_time > 0, matches.start_time // period * period, -1)
        pattern = "%Y-%m-%d" if period >= _DAY else "%Y-%m-%d %H:%M"
        labels = {int(start): f"from {datetime.fromtimestamp(max(start, 0), UTC):{pattern}}" for start in set(places)}
    found = [(int(place), np.flatnonzero(places == place)) for place in np.unique(places[places >= 0])]
    return [(place, labels[place], rows) for place, rows in found if len(rows) >= MIN_MATCHES]


def _period(matches: HeldOut) -> int:
    """Seconds. It follows the whole split, so that all of its folds share their periods."""
    times = matches.snapshot.split(matches.split).start_time
    span = np.ptp(times[times > 0]) if times.any() else 0
    return next((period for period in _PERIODS if span < period * (_MOST_PERIODS - 1)), _PERIODS[-1])
