"""The additive term: what a model's inputs add to its network's logit.

It is linear in its `effects`, and 0 where every input is missing.

| Input | Its effects |
|---|---|
| For a match | On Radiant's advantage, and on each hero's strength |
| For each hero | On that hero's team |
| The bans | Of each banned hero, on the team that banned it and on Radiant's advantage |
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from dota_draft.data.columns import BAN_HERO, BAN_PICKS_BEFORE, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.inputs.encoding import Encoding, Showing, ban_signs

# Stored beside a per-hero input's effects: (6, 6) factors for a team's visible values, by visible allies and enemies.
# Visible values also stand in for the hidden ones, since matchmaking makes the players of a match alike.
VISIBLE_FACTORS = "visible"
Effects = Mapping[str, Tensor]  # one input's tables, by name

_SLOTS = 2 * TEAM_SIZE
_VIEWS = (torch.arange(1 << _SLOTS)[:, None] >> torch.arange(_SLOTS) & 1).float()  # row v shows the slots of v's bits
_CHUNK = 1 << 14  # matches, so that the work on them stays in a CPU's cache


class Features(NamedTuple):
    """Each match adds up k cells of one table of effects, each multiplied by a value."""

    shape: tuple[int, ...]  # of the table
    cells: Tensor  # (n, k) int64, in the flattened table
    values: Tensor  # (n, k) float32

    def amounts(self, table: Tensor) -> Tensor:
        """(n, k) logits."""
        return table.view(-1).index_select(0, self.cells.reshape(-1)).view(self.cells.shape).mul_(self.values)

    def logits(self, table: Tensor) -> Tensor:
        return self.amounts(table).sum(1)


def side_signs(boards: Tensor) -> Tensor:
    """(n, 10): 1 for a Radiant hero, -1 for a Dire one and 0 for an empty slot."""
    signs = boards.sign().float()
    signs[:, TEAM_SIZE:].neg_()
    return signs


def features(encoding: Encoding, values: Tensor, lineups: Tensor, signs: Tensor) -> dict[str, Features]:
    """The features of one encoded input, by table name. `signs` (n, 10) say what each slot counts for Radiant."""
    shape = (encoding.codes,)
    if encoding.kind == Kind.BANS:
        hero = values[..., BAN_HERO].long()
        side, is_ban = ban_signs(values).float(), hero.sign().float()
        return {"team": Features(shape, hero, side), "radiant": Features(shape, hero, is_ban)}
    values = values if encoding.per_hero else values[:, None]
    is_number = encoding.kind == Kind.NUMBER
    code, size = (lineups.new_zeros(values.shape), values) if is_number else (values, values.sign().float())
    if encoding.per_hero:
        return {"team": Features(shape, code, signs * size)}
    return {
        "radiant": Features(shape, code, size),
        "heroes": Features((*shape, encoding.heroes), code * encoding.heroes + lineups, signs * size),
    }


class Term(NamedTuple):
    """The term of some matches, worked out once and in parts. For any view of a match, it is then one dot product.

    | Parts | What a view counts |
    |---|---|
    | 11, by the number of picks after which they are known | Those up to its number of visible heroes |
    | 10, by slot: of the match's inputs on its heroes | Those of its visible heroes |
    | 10 more for each input of the heroes | The same, times the factor for its state |
    """

    parts: Tensor  # (matches, k) logits
    counts: Tensor  # (1024, k), for each of `_VIEWS`

    def to(self, device: torch.device) -> "Term":
        return Term(self.parts.to(device), self.counts.to(device))

    def logits(self, rows: Tensor, visible: Tensor) -> Tensor:
        """(n,) for the matches `rows` (n,). `visible` (n, 10) is 1 for each of their heroes that shows."""
        views = (visible.float() @ 2.0 ** torch.arange(_SLOTS, device=visible.device)).int()
        logits = [
            self.parts.index_select(0, matches).mul_(self.counts.index_select(0, view)).sum(1)
            for matches, view in zip(rows.split(_CHUNK), views.split(_CHUNK), strict=True)
        ]
        return torch.cat(logits)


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
        """The columns of these matches that are among its inputs."""
        return {name: matches.column(name) for name in self.names if name in matches.column_names}

    def encode(self, columns: Mapping[str, Column], count: int) -> dict[str, Tensor]:
        """Every input, for `count` matches. One that is not among their `columns` is missing."""
        return {
            each.name: each.encode(columns[each.name]) if each.name in columns else each.missing(count)
            for each in self.encodings
        }

    def only(self, names: Collection[str]) -> "Inputs":
        """The encodings of these inputs, with no term."""
        return Inputs([encoding for encoding in self.encodings if encoding.name in names])

    def all_missing(self, count: int) -> dict[str, Tensor]:
        """Every input as missing, for `count` boards."""
        empty = torch.zeros(count if self else 0, _SLOTS, dtype=torch.int64)
        return Showing(empty, empty).columns(self.encode({}, count))

    def term(self, lineups: Tensor, columns: Mapping[str, Column]) -> Term | None:
        """The term for matches with these heroes (n, 10) and `columns`. None if no input has an effect."""
        acting = [each for each in self.encodings if self.effects.get(each.name)]
        if not acting:
            return None
        counts = [(_VIEWS.sum(1, keepdim=True) >= torch.arange(_SLOTS + 1)).float(), _VIEWS]
        counts += [_factors_of_slots(self.effects[each.name][VISIBLE_FACTORS]) for each in acting if each.per_hero]
        term = Term(torch.zeros(len(lineups), sum(each.shape[1] for each in counts)), torch.cat(counts, 1))
        encoded = Inputs(acting).encode(columns, len(lineups))
        for start in range(0, len(lineups), _CHUNK):
            rows = slice(start, start + _CHUNK)
            self._fill(term.parts[rows], lineups[rows].long(), [(each, encoded[each.name][rows]) for each in acting])
        return term

    def _fill(self, parts: Tensor, lineups: Tensor, encoded: Sequence[tuple[Encoding, Tensor]]) -> None:
        by_picks, signs = parts[:, : _SLOTS + 1], side_signs(lineups)
        on_heroes, *of_hero_inputs = parts[:, _SLOTS + 1 :].split(_SLOTS, 1)
        for encoding, values in encoded:
            tables = self.effects[encoding.name]
            for name, part in features(encoding, values, lineups, signs).items():
                if name not in tables:
                    continue
                amounts = part.amounts(tables[name])
                if encoding.kind == Kind.BANS:
                    by_picks.scatter_add_(1, values[..., BAN_PICKS_BEFORE].long(), amounts)
                elif encoding.per_hero:
                    of_hero_inputs.pop(0).add_(amounts)
                elif name == "heroes":
                    on_heroes.add_(amounts)
                else:
                    by_picks[:, :1].add_(amounts)

    def logits(self, matches: Matches) -> Tensor:
        """(n,): the term for complete drafts, in which every part counts once."""
        term = self.term(torch.from_numpy(matches.heroes), self.columns_of(matches))
        return term.parts.sum(1) if term else torch.zeros(len(matches))


NO_INPUTS = Inputs()


def _factors_of_slots(factors: Tensor) -> Tensor:
    """(1024, 10): what each slot of each view counts for."""
    teams = _VIEWS.view(-1, 2, TEAM_SIZE)
    allies = teams.sum(2).long()
    return (teams * factors[allies, allies.flip(1), None]).flatten(1)
