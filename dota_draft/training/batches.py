"""The batch source: resident tensors, shuffled and masked a block of batches at a time."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.columns import Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Masker, pack
from dota_draft.draft.masks import Mask
from dota_draft.draft.orders import draw_pick_numbers, fit_eagerness
from dota_draft.draft.states import COMPLETE, TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.models.inputs.encoding import Showing
from dota_draft.models.inputs.term import NO_INPUTS, Inputs

_BLOCK_MATCHES = 1 << 16


@dataclass(frozen=True)
class Examples:
    """One batch, or a block of several. `batch["duration"]` gives any column of its matches."""

    source: "Source"
    rows: Tensor  # (n,) of the source
    boards: Tensor  # (n, 10) int64, masked and packed
    bracket: Tensor  # (n,) int64
    target: Tensor  # (n,) float32: the outcome, or a teacher's probability
    offset: Tensor | None  # (n,) logits: the inputs' additive term
    weight: Tensor | None  # (n,), with a mean of 1 over the source

    @cached_property
    def inputs(self) -> dict[str, Tensor]:
        """The inputs, as the boards show them. Only a network that names one needs them."""
        return {name: self._shown(values) for name, values in self.source.encoded.items()}

    def __getitem__(self, name: str) -> Tensor:
        """A column, as the boards show it.

        A number keeps its unit, and a missing one becomes the training matches' mean.
        """
        column = self.source.column(name)
        values = self._shown(column.values)
        return values.where(self._shown(column.known), column.mean) if values.is_floating_point() else values

    def has(self, name: str) -> Tensor:
        """Bool: where `batch[name]` is a real value."""
        column = self.source.column(name)
        return self[name][..., 0] > 0 if column.values.ndim == 3 else self._shown(column.known)

    def _shown(self, values: Tensor) -> Tensor:
        return self._showing.column(values.index_select(0, self.rows))

    @cached_property
    def _showing(self) -> Showing:
        return Showing(self.source.heroes.index_select(0, self.rows), self.boards)

    @property
    def tensors(self) -> list[Tensor]:
        optional = [tensor for tensor in (self.offset, self.weight) if tensor is not None]
        return [self.rows, self.boards, self.bracket, self.target, *optional]

    def _holding(self, tensors: Iterable[Tensor]) -> "Examples":
        """A copy with these in place of its `tensors`."""
        rows, boards, bracket, target, *rest = tensors
        offset, weight = (None if tensor is None else rest.pop(0) for tensor in (self.offset, self.weight))
        return Examples(self.source, rows, boards, bracket, target, offset, weight)

    def clone(self) -> "Examples":
        return self._holding(tensor.clone() for tensor in self.tensors)

    def split(self, size: int) -> list["Examples"]:
        return list(map(self._holding, zip(*(tensor.split(size) for tensor in self.tensors), strict=True)))


class _ReadColumn(NamedTuple):
    values: Tensor
    known: Tensor
    mean: float  # of a number


def match_weights(matches: Matches, name: str | None) -> Tensor | None:
    """(n,) with a mean of 1, which is also the weight of a match that has no value."""
    if name is None:
        return None
    column = matches.column(name)
    if column.kind != Kind.NUMBER or column.per_hero:
        raise UserError(f"weight={name} must name a column with one number for each match.")
    known = column.values[column.known]
    if not known.any() or known.min() < 0 or not np.isfinite(known).all():
        raise UserError(f"weight={name} must be finite and not negative in the training matches, and not all 0.")
    return torch.from_numpy(column.values / known.mean(dtype=float)).float().nan_to_num_(1.0)


class Source:
    """The training matches, resident on the device. It makes examples of any of them."""

    def __init__(
        self,
        matches: Matches,
        target: np.ndarray,
        device: torch.device,
        inputs: Inputs = NO_INPUTS,
        weight: str | None = None,
    ) -> None:
        self.matches, self.device, self.inputs = matches, device, inputs
        self.heroes, self.bracket, self.target = (
            torch.from_numpy(values).to(device) for values in (matches.heroes, matches.bracket, target)
        )
        term = inputs.term(torch.from_numpy(matches.heroes), inputs.columns_of(matches))
        self.term = term.to(device) if term else None
        self.weights = None if (weights := match_weights(matches, weight)) is None else weights.to(device)
        self.read: dict[str, _ReadColumn] = {}  # the columns that a loss has asked for

    @cached_property
    def encoded(self) -> dict[str, Tensor]:
        encoded = self.inputs.encode(self.inputs.columns_of(self.matches), len(self.matches))
        return {name: values.to(self.device) for name, values in encoded.items()}

    def examples(self, rows: Tensor, visible: Tensor) -> Examples:
        """`visible` (n, 10) is 1 for each hero of those matches that shows."""
        lineups, bracket, target = (values.index_select(0, rows) for values in (self.heroes, self.bracket, self.target))
        boards = pack(lineups * visible).long()
        offset = self.term.logits(rows, visible) if self.term else None
        weight = None if self.weights is None else self.weights.index_select(0, rows)
        return Examples(self, rows, boards, bracket.long(), target.float(), offset, weight)

    def column(self, name: str) -> _ReadColumn:
        if name not in self.read:
            self.read[name] = self._resident(self.matches.column(name))
        return self.read[name]

    def _resident(self, column: Column) -> _ReadColumn:
        values, known = (torch.from_numpy(array).to(self.device) for array in (column.values, column.known))
        if column.kind != Kind.NUMBER:
            return _ReadColumn(values.long(), known, 0.0)
        return _ReadColumn(values.float(), known, float(values.nanmean().nan_to_num()))


class Seeds(NamedTuple):
    batches: int  # for the shuffle and the masks
    network: int  # for dropout and augmentation


class FirstPicks:
    """Which heroes were on the board at a point of each draft."""

    def __init__(self, matches: Matches, device: torch.device) -> None:
        eagerness = fit_eagerness(matches.heroes[matches.trace_rows], matches.trace_slots, matches.table_size())
        self.eagerness = torch.from_numpy(eagerness).float().to(device)
        self.trace_rows = torch.from_numpy(matches.trace_rows).to(device)
        self.turns = torch.from_numpy(matches.trace_slots.argsort(1).astype(np.int8)).to(device)  # of each slot

    def visible(self, rows: Tensor, lineups: Tensor, counts: Tensor, generator: torch.Generator) -> Tensor:
        """(n, 10) bool.

        Each side shows its first `counts` (n, 2) picks. A traced match shows that many picks in total.
        """
        lots = torch.rand(lineups.shape, generator=generator, device=lineups.device)
        eagerness = self.eagerness.index_select(0, lineups.view(-1).int()).view(lineups.shape)
        drawn = draw_pick_numbers(eagerness, lots) < counts.repeat_interleave(TEAM_SIZE, 1)
        trace = torch.searchsorted(self.trace_rows, rows.long()).clamp_(max=len(self.trace_rows) - 1)
        real = self.turns.index_select(0, trace) < counts.sum(1, keepdim=True)
        is_traced = self.trace_rows.index_select(0, trace) == rows
        return torch.where(is_traced[:, None], real, drawn)


class Masking:
    """Makes examples of a source's matches, each behind a fresh draw of the mask."""

    def __init__(self, source: Source, mask: Mask) -> None:
        self.source, self.masker = source, Masker(mask.probabilities, source.device)
        self.first_picks = FirstPicks(source.matches, source.device) if mask.in_pick_order else None

    def examples(self, rows: Tensor, generator: torch.Generator) -> Examples:
        visible = self.masker.draw(len(rows), generator)
        if self.first_picks:
            lineups = self.source.heroes.index_select(0, rows)
            visible = self.first_picks.visible(rows, lineups, visible.view(-1, 2, TEAM_SIZE).sum(2), generator)
        return self.source.examples(rows, visible)


class Batches:
    """An epoch's order and masks depend only on the seed and `epoch`, so a resumed run draws the same ones.

    With `one_at_a_time`, the same batches come singly instead of in blocks.
    """

    def __init__(
        self,
        matches: Matches,
        target: np.ndarray,
        mask: Mask,
        batch_size: int,
        seed: int,
        device: torch.device,
        one_at_a_time: bool = False,
        inputs: Inputs = NO_INPUTS,
        weight: str | None = None,
    ) -> None:
        self.source = Source(matches, target, device, inputs, weight)
        self.masking = Masking(self.source, mask)
        self.matches, self.seed, self.device, self.epoch = len(matches), seed, device, 0
        # The target's variance as a share of an outcome's. A penalty guards against noise, so it is scaled by this.
        mean = float(target.mean())
        self.noise = 1.0 if target.dtype == bool else float(target.var()) / max(mean * (1 - mean), 1e-9)
        self.drawn_at_once = batch_size * max(1, _BLOCK_MATCHES // batch_size)
        self.block_size = batch_size if one_at_a_time else self.drawn_at_once
        self.steps_per_epoch = math.ceil(self.matches / batch_size)

    def __len__(self) -> int:
        return math.ceil(self.matches / self.block_size)

    def seeds(self) -> Seeds:
        return Seeds(*np.random.SeedSequence([self.seed, self.epoch]).generate_state(2).tolist())

    def __iter__(self) -> Iterator[Examples]:
        generator = torch.Generator(self.device).manual_seed(self.seeds().batches)
        shuffled = torch.randperm(self.matches, generator=generator, dtype=torch.int32, device=self.device)
        for rows in shuffled.split(self.drawn_at_once):
            yield from self.masking.examples(rows, generator).split(self.block_size)


class TrainingExamples:
    """What an architecture's own `fit` is handed: its cell's training matches and their labels, behind its mask."""

    def __init__(self, source: Source, mask: Mask, seed: int) -> None:
        self.seed = seed
        self.masked = bool(mask.probabilities[COMPLETE] < 1)  # if not, a second view would only repeat the first
        self._masking, self._rows = Masking(source, mask), torch.arange(len(source.matches))
        self._generator = torch.Generator().manual_seed(seed)

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, views: int = 1) -> Examples:
        """Every match `views` times in a row, in the snapshot's order. Each call draws new masks."""
        return self._masking.examples(self._rows.repeat_interleave(views), self._generator)

    def split(self, share: float) -> tuple["TrainingExamples", "TrainingExamples"]:
        """The rest, and a random `share` of the matches. All views of a match are on one side."""
        is_aside = torch.randperm(len(self), generator=self._generator) < math.ceil(share * len(self))
        rest, aside = copy(self), copy(self)
        rest._rows, aside._rows = self._rows[~is_aside], self._rows[is_aside]
        return rest, aside
