"""Columns as tensors, and what a board shows of them.

The shape is (n,) for a value per match, (n, 10) for a value per hero, and (n, most bans, 2) for bans. In all of them,
0 stands for a value that is missing, hidden or new to the model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.columns import BAN_HERO, BAN_PICKS_BEFORE, BAN_SIDE, Column, Kind
from dota_draft.draft.boards import swap_sides
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError

FEWEST_OF_A_LABEL, MOST_LABELS = 5, 1000  # a rarer label counts as missing
MOST_DEVIATIONS = 5.0  # a number is clipped at this many standard deviations from the mean
_LONG_TAIL_SKEW = 1.0


@dataclass(frozen=True)
class Encoding:
    """How a model reads one column. A saved model's card holds it."""

    name: str
    kind: str  # a `Kind`
    per_hero: bool
    heroes: int  # rows of the model's hero table
    as_log: bool = False  # a number x is read as log(1 + x)
    mean: float = 0.0  # of a number, as it is read
    deviation: float = 1.0
    labels: list[str] = field(default_factory=list)  # of a category. Code c stands for `labels[c - 1]`

    @classmethod
    def fitted(cls, name: str, column: Column, heroes: int, earlier: "Encoding | None" = None) -> "Encoding":
        """Fit an encoding to the training matches' `column`.

        An `earlier` model's scale and codes keep their meaning.
        """
        _check_usable(name, column)
        encoding = replace(earlier, heroes=heroes) if earlier else cls(name, column.kind.value, column.per_hero, heroes)
        encoding._check_alike(column)
        if column.kind == Kind.CATEGORY:
            common = [
                column.labels[code - 1] for code in sorted(column.commonest_codes(MOST_LABELS, FEWEST_OF_A_LABEL))
            ]
            new = [label for label, code in zip(common, encoding.codes_of(common), strict=True) if not code]
            return replace(encoding, labels=[*encoding.labels, *new])
        if column.kind == Kind.NUMBER and not earlier and len(known := column.values[column.known]):
            encoding = replace(encoding, as_log=_has_long_tail(known))
            read = encoding._read(known)
            return replace(encoding, mean=float(read.mean(dtype=float)), deviation=float(read.std(dtype=float)) or 1)
        return encoding

    @property
    def codes(self) -> int:
        """The number of rows that an embedding of this input needs."""
        return self.heroes if self.kind == Kind.BANS else len(self.labels) + 1

    def codes_of(self, labels: Sequence[str]) -> list[int]:
        """The code of each label, ignoring case as `ingest` does. An unknown label gets 0."""
        exact = {label: code for code, label in enumerate(self.labels, 1)}
        in_any_case = {label.lower(): code for label, code in exact.items()}
        return [exact.get(label) or in_any_case.get(label.lower(), 0) for label in labels]

    def encode(self, column: Column) -> Tensor:
        """Encode the column for complete matches. Bans keep their stored form until a `Showing` shows them."""
        self._check_alike(column)
        if self.kind == Kind.NUMBER:
            standard = torch.from_numpy((self._read(column.values) - self.mean) / self.deviation).float()
            return standard.nan_to_num_().clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        if self.kind == Kind.CATEGORY:
            return torch.from_numpy(np.array([0, *self.codes_of(column.labels)])[column.values])
        bans = column.values
        return torch.from_numpy(bans * (bans[..., [BAN_HERO]] < self.heroes))

    def missing(self, count: int) -> Tensor:
        """What `encode` would give for that many matches without a value."""
        shape = (count, 1, 3) if self.kind == Kind.BANS else (count, 2 * TEAM_SIZE) if self.per_hero else (count,)
        return torch.zeros(shape, dtype=torch.float32 if self.kind == Kind.NUMBER else torch.int64)

    def _read(self, numbers: np.ndarray) -> np.ndarray:
        return np.log1p(numbers.clip(min=0)) if self.as_log else numbers

    def _check_alike(self, column: Column) -> None:
        if (column.kind, column.per_hero) != (self.kind, self.per_hero):
            raise UserError(
                f"The model reads '{self.name}' as {_in_words(self.kind, self.per_hero)}, but these matches have it as "
                f"{_in_words(column.kind, column.per_hero)}. Ingest them again, in the model's form."
            )


def _has_long_tail(numbers: np.ndarray) -> bool:
    """Whether the numbers are better read on a log scale, as a count of games is."""
    centred = numbers - numbers.mean(dtype=float)
    squares = centred * centred
    return bool(numbers.min() >= 0 and (squares * centred).mean() > _LONG_TAIL_SKEW * squares.mean() ** 1.5)


def _in_words(kind: str, per_hero: bool) -> str:
    return f"a {kind} for {'each hero' if per_hero else 'the match'}"


def _check_usable(name: str, column: Column) -> None:
    if column.after_game:
        raise UserError(
            f"'{name}' is known only after the game, so it cannot be an input. A loss or a target may read it."
        )
    if column.identifies_player:
        raise UserError(
            f"'{name}' identifies players, which a model file must never do. Use inputs=[rating,games,games_on_hero]."
        )


@dataclass(frozen=True)
class Showing:
    """What boards show of the columns of their matches.

    A hero's value goes to that hero's slot, or is hidden with it. A ban is shown once the picks before it are.
    """

    lineups: Tensor  # (n, 10): the matches' heroes
    boards: Tensor  # (n, 10)

    def column(self, values: Tensor) -> Tensor:
        if values.ndim == 3:
            return _shown_bans(values, self.boards)
        return F.pad(values, (1, 0)).gather(1, self._slots) if values.ndim == 2 else values

    def columns(self, columns: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: self.column(values) for name, values in columns.items()}

    @cached_property
    def _slots(self) -> Tensor:
        return _slots_in(self.lineups, self.boards)


def _slots_in(lineups: Tensor, boards: Tensor) -> Tensor:
    """(n, 10): the slot of its own side of the line-up, from 1, that holds each hero of the board. 0 if none does."""
    # With the matches along the last axis, so that each comparison is vectorised.
    played, on_board = (heroes.short().t().contiguous().view(2, TEAM_SIZE, -1) for heroes in (lineups, boards))
    numbers = torch.arange(1, 2 * TEAM_SIZE + 1, dtype=torch.int16, device=boards.device).view(2, TEAM_SIZE, 1)
    slots = torch.zeros_like(on_board)
    for slot in range(TEAM_SIZE):
        slots.addcmul_((on_board == played[:, slot, None]).short(), numbers[:, slot, None])
    return (slots * on_board.sign()).flatten(0, 1).t().contiguous().long()


def _shown_bans(bans: Tensor, boards: Tensor) -> Tensor:
    """(n, most bans, 2): each ban's hero, and its `ban_signs`."""
    is_shown = bans[..., BAN_PICKS_BEFORE] <= boards.sign().sum(1, keepdim=True, dtype=bans.dtype)
    return torch.stack([bans[..., BAN_HERO] * is_shown, ban_signs(bans) * is_shown], 2).long()


def ban_signs(bans: Tensor) -> Tensor:
    """(n, most bans): 1 for a ban by Radiant, -1 for one by Dire, and otherwise 0."""
    side = bans[..., BAN_SIDE].contiguous()
    return (1 - 2 * side) * (side >= 0) * bans[..., BAN_HERO].sign()


def swapped(values: Tensor) -> Tensor:
    """A shown input as it is with the sides swapped. A match's column belongs to neither side, and stays as it is."""
    if values.ndim == 3:
        return torch.stack([values[..., 0], -values[..., 1]], 2)
    return swap_sides(values) if values.ndim == 2 else values
