"""Columns: what a snapshot knows of its matches besides the line-up, such as the region, the players or the bans."""

import hashlib
import json
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

BANS = "bans"
PLAYER = "player"
RATING, GAMES, GAMES_ON_HERO = FROM_PLAYER = ("rating", "games", "games_on_hero")

# The last axis of the bans' values. A side is 0 for Radiant, 1 for Dire, or NO_SIDE.
BAN_HERO, BAN_SIDE, BAN_PICKS_BEFORE = range(3)
NO_SIDE = -1


class Kind(StrEnum):
    NUMBER = "number"  # floats, NaN where missing
    CATEGORY = "category"  # int32 codes, 0 where missing. Code c stands for `labels[c - 1]`
    IDENTITY = "identity"  # of a player: int32 codes, 0 where anonymous. They mean nothing in another snapshot
    BANS = "bans"  # (n, most bans in a match, 3) int16, in the order they were made. Hero 0 fills the rest of a row


@dataclass(frozen=True)
class Column:
    stored: np.ndarray  # the `values`, unless there is an `index`
    kind: Kind
    labels: tuple[str, ...] = ()  # of a category
    after_game: bool = False  # known only once the game is over, so never an input
    # Often only a few of millions of matches have bans. The index then gives each match's row of `stored`, and all
    # matches without bans share row 0.
    index: np.ndarray | None = None

    @classmethod
    def number(cls, values: ArrayLike, after_game: bool = False) -> "Column":
        return cls(np.asarray(values, dtype=np.float64), Kind.NUMBER, after_game=after_game)

    @classmethod
    def category(cls, labels: ArrayLike, after_game: bool = False) -> "Column":
        """From each match's or hero's label. An empty text is missing."""
        texts = np.asarray(labels, dtype=str)
        distinct = np.unique(np.append(texts, ""))
        codes = np.searchsorted(distinct, texts).astype(np.int32)
        return cls(codes, Kind.CATEGORY, tuple(distinct[1:].tolist()), after_game)

    def __getitem__(self, rows: slice | np.ndarray) -> "Column":
        if self.index is None:
            return replace(self, stored=self.stored[rows])
        return replace(self, index=self.index[rows])

    @property
    def values(self) -> np.ndarray:
        """(n,) for a match, (n, 10) for each hero in the order of `Matches.heroes`, or as `Kind.BANS` says."""
        return self.stored if self.index is None else self.stored[self.index]

    def compacted(self) -> "Column":
        """The same column, with `stored` in the order of the matches and no unused rows."""
        if self.index is None:
            return self
        has_row = self.index > 0
        stored = self.stored[np.append(0, self.index[has_row])]
        return replace(self, stored=stored, index=has_row.cumsum(dtype=np.int32) * has_row)

    def padded(self, count: int) -> "Column":
        """The same column, followed by `count` matches that have no value."""
        if self.index is not None:
            return replace(self, index=np.pad(self.index, (0, count)))
        missing = np.full((count, *self.stored.shape[1:]), np.nan if self.kind == Kind.NUMBER else 0, self.stored.dtype)
        return replace(self, stored=np.concatenate([self.stored, missing]))

    @property
    def per_hero(self) -> bool:
        return self.stored.ndim == 2

    @property
    def identifies_player(self) -> bool:
        return self.kind == Kind.IDENTITY

    @property
    def known(self) -> np.ndarray:
        """Where there is a value: (n,), (n, 10), or for bans (n, most bans in a match)."""
        if self.kind == Kind.BANS:
            return self.values[..., BAN_HERO] > 0
        return ~np.isnan(self.values) if self.kind == Kind.NUMBER else self.values > 0

    def commonest_codes(self, most: int, fewest_uses: int) -> np.ndarray:
        """The codes of a category's `most` commonest labels, commonest first, leaving out any with too few uses."""
        uses = np.bincount(self.values.ravel(), minlength=len(self.labels) + 1)[1:]
        commonest = np.argsort(-uses, kind="stable")[:most]
        return commonest[uses[commonest] >= fewest_uses] + 1

    @property
    def description(self) -> dict[str, Any]:
        """Everything but the values, as JSON holds it."""
        return {"kind": self.kind.value, "labels": list(self.labels), "after_game": self.after_game}

    @cached_property
    def digest(self) -> str:
        """A hash of its contents.

        A snapshot's hash covers no column, so a cache key needs this for each column it uses.
        """
        header = [self.description, self.stored.dtype.str, self.stored.shape]
        digest = hashlib.sha256(json.dumps(header).encode())
        for array in (self.stored, self.index):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]
