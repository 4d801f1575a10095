"""The additive term: what a model's inputs add to its network's logit.

It is linear in its `effects`, and 0 where every input is missing.

| Input | Its effects |
|---|---|
| For a match | On Radiant's advantage, and on each hero's strength |
| For each hero | On that hero's team |
| The bans | Of each banned hero, on the team that banned it and on Radiant's advantage |
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from dota_draft.data.columns import Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.inputs.encoding import Encoding, shown

# Beside a hero input's effects, (6, 6) by visible allies and enemies: what a team's visible values count for. They
# also stand in for the hidden ones, since matchmaking makes the players of a match alike.
WORTH_WHEN_VISIBLE = "visible"
Effects = Mapping[str, Tensor]  # one input's tables, by name


class Features(NamedTuple):
    """Each board adds up k cells of one table of effects, each times a value."""

    shape: tuple[int, ...]  # of the table
    cells: Tensor  # (n, k) int64, in the flattened table
    values: Tensor  # (n, k) float32

    def logits(self, table: Tensor) -> Tensor:
        effects = table.to(self.cells.device).view(-1).index_select(0, self.cells.reshape(-1))
        return effects.view(self.cells.shape).mul_(self.values).sum(1)


def side_signs(boards: Tensor) -> Tensor:
    """(n, 10): 1 for a Radiant hero, -1 for a Dire one and 0 for an empty slot."""
    signs = boards.sign().float()
    signs[:, TEAM_SIZE:].neg_()
    return signs


def features(encoding: Encoding, values: Tensor, boards: Tensor, signs: Tensor) -> dict[str, Features]:
    """Of one shown input, by the name of their table. `signs` (n, 10) say what each slot counts for Radiant."""
    shape = (encoding.codes,)
    if encoding.kind == Kind.BANS:
        hero, side = values[..., 0].contiguous(), values[..., 1].float()
        return {"team": Features(shape, hero, side), "radiant": Features(shape, hero, hero.sign().float())}
    if encoding.per_hero and encoding.kind == Kind.CATEGORY:
        return {"team": Features(shape, values, signs * values.sign())}
    first_cell = boards.new_zeros(len(boards), 1)
    if encoding.per_hero:
        return {"team": Features(shape, first_cell, (signs * values).sum(1, keepdim=True))}
    values = values[:, None]
    code, size = (first_cell, values) if encoding.kind == Kind.NUMBER else (values, values.sign().float())
    return {
        "radiant": Features(shape, code, size),
        "heroes": Features((*shape, encoding.heroes), code * encoding.heroes + boards, signs * size),
    }


@dataclass(frozen=True)
class Inputs:
    """All that a model knows of its inputs, apart from its network's weights."""

    encodings: Sequence[Encoding] = ()
    effects: Mapping[str, Effects] = field(default_factory=dict)  # by input. A table that would be all 0 is left out

    def __bool__(self) -> bool:
        return bool(self.encodings)

    @property
    def names(self) -> list[str]:
        return [encoding.name for encoding in self.encodings]

    def columns_of(self, matches: Matches) -> dict[str, Column]:
        """Those of its inputs that the matches have."""
        return {name: matches.column(name) for name in self.names if name in matches.column_names}

    def encode(self, columns: Mapping[str, Column], count: int) -> dict[str, Tensor]:
        """Every input, for `count` matches. One that is not among their `columns` is missing."""
        return {
            each.name: each.encode(columns[each.name]) if each.name in columns else each.missing(count)
            for each in self.encodings
        }

    def all_missing(self, count: int) -> dict[str, Tensor]:
        """As they are shown with `count` boards of which nothing else is known."""
        empty = torch.zeros(count if self else 0, 2 * TEAM_SIZE, dtype=torch.int64)
        return shown(self.encode({}, count), empty, empty)

    def term(self, boards: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        """(n,) logits, from `boards` (n, 10) int64 and the `inputs` that they show."""
        total, signs = torch.zeros(len(boards), device=boards.device), side_signs(boards)
        for encoding in self.encodings:
            if not (tables := self.effects.get(encoding.name)):
                continue
            counted = _times_worth(signs, tables[WORTH_WHEN_VISIBLE]) if encoding.per_hero else signs
            for name, part in features(encoding, inputs[encoding.name], boards, counted).items():
                if name in tables:
                    total += part.logits(tables[name])
        return total

    def logits(self, matches: Matches) -> Tensor:
        """(n,): the term for complete drafts."""
        if not self.effects:
            return torch.zeros(len(matches))
        lineups = torch.from_numpy(matches.heroes).long()
        return self.term(lineups, shown(self.encode(self.columns_of(matches), len(matches)), lineups, lineups))


NO_INPUTS = Inputs()


def _times_worth(signs: Tensor, worth: Tensor) -> Tensor:
    teams = signs.view(-1, 2, TEAM_SIZE)
    allies = teams.sum(2).abs().long()
    return (teams * worth.to(signs.device).take(allies * (TEAM_SIZE + 1) + allies.flip(1))[..., None]).flatten(1)
