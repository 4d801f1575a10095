"""Which of a snapshot's matches a run trains on, and which are held out."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dota_draft.data.snapshot import Snapshot, Span, rows_in
from dota_draft.errors import UserError, require

MAX_FOLDS = 100
_SECONDS = {"h": 3600, "d": 86_400}


@dataclass(frozen=True)
class Selection:
    """The defaults train on the training split. Only `refit` and the folds change what is held out."""

    refit: bool = False  # train on every split
    train_fraction: float = 1.0  # the newest share
    train_since: str | None = None  # a date, a date and time (UTC), or an age such as 48h
    train_until: str | None = None
    train_where: str | None = None  # a condition in polars SQL, which is applied last
    folds: int | None = None  # cut the training and validation splits into this many parts
    fold: int | None = None  # and hold this one out, counting from 0

    def __post_init__(self) -> None:
        require("train_fraction", self.train_fraction, above=0, at_most=1)
        if self.folds is None:
            if self.fold is not None:
                raise UserError(f"fold={self.fold} needs the number of folds, as in folds=5.")
            return
        require("folds", self.folds, at_least=2, at_most=MAX_FOLDS)
        if self.fold is None or not 0 <= self.fold < self.folds:
            raise UserError(f"Add a fold from fold=0 to fold={self.folds - 1}, or run every fold with ablate.")
        if self.refit:
            raise UserError("refit=true trains on every match, so it has no folds. Leave out one or the other.")

    def held_out_rows(self, snapshot: Snapshot) -> Span:
        if self.folds is None or self.fold is None:
            return snapshot.manifest.rows("val")
        count = snapshot.manifest.rows("trainval")[1]
        return count * self.fold // self.folds, count * (self.fold + 1) // self.folds

    def kept_rows(self, snapshot: Snapshot) -> np.ndarray | None:
        """(matches,) bool: those of the `training_rows` that `train_where` keeps. None without a condition."""
        if self.train_where is None or not (spans := self.training_rows(snapshot)):
            return None
        from dota_draft.data.where import satisfying  # polars is slow to import

        kept = np.zeros(len(snapshot.matches), bool)
        source = snapshot.blind_to(self.held_out_rows(snapshot)) if self.folds else snapshot
        kept[rows_in(spans)] = satisfying(self.train_where, source.select(spans))
        return kept

    def training_rows(self, snapshot: Snapshot) -> list[Span]:
        """Before `train_where`."""
        if self.refit:
            spans = [(0, len(snapshot.matches))]
        else:
            start, stop = self.held_out_rows(snapshot)
            spans = [(0, start), (stop, snapshot.manifest.rows("trainval")[1])]
        spans = _within(spans, 0, len(snapshot.matches))
        if spans and (self.train_since or self.train_until):
            spans = self._in_window(snapshot, spans)
        count = round(self.train_fraction * count_rows(spans))
        if spans and not count:
            raise UserError(
                f"train_fraction={self.train_fraction} leaves none of {count_rows(spans):,} matches. Raise it."
            )
        return _newest(spans, count)

    def _in_window(self, snapshot: Snapshot, spans: list[Span]) -> list[Span]:
        if snapshot.manifest.order != "start_time":
            raise UserError(
                f"train_since and train_until need dates, which not all of '{snapshot.manifest.name}' has. "
                "Use train_fraction."
            )
        times = snapshot.matches.start_time
        start, stop, oldest, newest = 0, len(times), int(times[spans[0][0]]), int(times[spans[-1][1] - 1])
        if self.train_since:
            start = int(np.searchsorted(times, _moment("train_since", self.train_since, newest)))
        if self.train_until:
            stop = int(np.searchsorted(times, _moment("train_until", self.train_until, newest)))
        if kept := _within(spans, start, stop):
            return kept
        window = " and ".join(f"{key}={text}" for key in ("train_since", "train_until") if (text := getattr(self, key)))
        first, last = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M}" for time in (oldest, newest))
        raise UserError(
            f"With {window}, no match of '{snapshot.manifest.name}' is left to train on. "
            f"Its training matches run from {first} to {last}."
        )


def _moment(key: str, text: str, newest: int) -> float:
    """Unix seconds. An age counts back from `newest`, and a date alone in `train_until` includes its day."""
    if age := re.fullmatch(r"(\d+(?:\.\d+)?)([hd])", text):
        return newest + 1 - float(age[1]) * _SECONDS[age[2]]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"Cannot read {key}={text}. Write 2026-07-29, 2026-07-29T19:00, or an age: 48h, 7d.") from None
    whole_day = key == "train_until" and len(text) <= len("2026-07-29")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + (_SECONDS["d"] if whole_day else 0)


def count_rows(spans: list[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def _within(spans: list[Span], low: int, high: int) -> list[Span]:
    clipped = [(max(start, low), min(stop, high)) for start, stop in spans]
    return [(start, stop) for start, stop in clipped if start < stop]


def _newest(spans: list[Span], count: int) -> list[Span]:
    kept: list[Span] = []
    for start, stop in reversed(spans):
        if wanted := count - count_rows(kept):
            kept.insert(0, (max(start, stop - wanted), stop))
    return kept
