"""Kept columns and bans on their way through an ingest.

While rows are merged and dropped, each holds only int32 codes, with 0 for nothing, among the parsed arrays.
The `Keeper` holds what the codes stand for.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from dota_draft.data.columns import BAN_HERO, BAN_SIDE, BANS, NO_SIDE, Column, Kind
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.keeping.bans import read_ban_columns, read_bans
from dota_draft.ingest.keeping.cells import ANY_SIDE, NO_HERO, read_cells
from dota_draft.ingest.keeping.giveaways import marked_if_giveaway
from dota_draft.ingest.keeping.kinds import as_column, plainly_spelled
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.tables import Block

OF_MATCH = "of match: "  # and a column's name: (n,)
OF_HERO = "of hero: "  # and a column's name: (n, 10)
# BANS is (n,): a row of the keeper's bans, which is negative where the sides have been swapped since.
_SLOT_SIDES = np.repeat([0, 1], TEAM_SIZE)


class Keeper:
    def __init__(self, requests: Sequence[Request] = ()) -> None:
        self.requests = requests
        self.texts: dict[str, pl.Series] = defaultdict(lambda: pl.Series([None], dtype=pl.String))  # by code
        self.bans = [np.zeros((1, 1, 3), np.int16)]  # a table a block

    def read(
        self, block: Block, entries: Sequence[pl.DataFrame], heroes: np.ndarray, game_mode: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The block's codes. Its own cells come before those of the tables that are joined to it."""
        own = read_cells(block, self.requests)
        codes: dict[str, np.ndarray] = {}
        for name in (request.name for request in self.requests):
            if frames := [each[name] for each in (own, block.joined_cells) if name in each]:
                codes |= self._text_codes(name, pl.concat(frames), heroes)
        bans = read_bans([*entries, *read_ban_columns(block), *block.joined_bans], heroes, game_mode)
        if bans is not None and (is_ban := bans[..., BAN_HERO] > 0).any():
            has_bans, earlier = is_ban[:, 0], sum(map(len, self.bans)) - 1
            codes[BANS] = ((earlier + has_bans.cumsum()) * has_bans).astype(np.int32)
            self.bans.append(bans[:, : is_ban.any(0).sum()][has_bans])
        return codes

    def _text_codes(self, name: str, cells: pl.DataFrame, heroes: np.ndarray) -> dict[str, np.ndarray]:
        cells = cells.filter(pl.col("text").str.strip_chars() != "").reverse()  # the first is written last
        distinct = cells["text"].unique()
        codes = cells["text"].cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32) + len(self.texts[name])
        self.texts[name].append(plainly_spelled(distinct))
        rows, sides, named = (cells[column].to_numpy() for column in ("row", "side", "hero"))
        of_match = (named == NO_HERO) & (sides == ANY_SIDE)
        found: dict[str, np.ndarray] = {}
        if of_match.any():
            found[OF_MATCH + name] = np.zeros(len(heroes), np.int32)
            found[OF_MATCH + name][rows[of_match]] = codes[of_match]
        if not of_match.all():
            is_hero = (heroes[rows] == named[:, None]) | (named == NO_HERO)[:, None]
            on_side = (sides[:, None] == _SLOT_SIDES) | (sides < 0)[:, None]
            cell, slot = np.nonzero(is_hero & on_side & ~of_match[:, None])
            found[OF_HERO + name] = np.zeros(heroes.shape, np.int32)
            found[OF_HERO + name][rows[cell], slot] = codes[cell]
        return found

    def columns(self, parsed: Mapping[str, np.ndarray]) -> dict[str, Column]:
        """From the codes of the matches that stay."""
        columns = {request.name: self._column(request, parsed) for request in self.requests}
        if BANS in parsed and parsed[BANS].any():
            columns[BANS] = self._ban_column(parsed[BANS])
        return columns

    def _column(self, request: Request, parsed: Mapping[str, np.ndarray]) -> Column:
        texts, nothing = self.texts[request.name], np.zeros(len(parsed["heroes"]), np.int32)
        distinct_code = texts.rank("dense").fill_null(0).to_numpy().astype(np.int32)  # blocks repeat each other's texts
        of_match = distinct_code[parsed.get(OF_MATCH + request.name, nothing)]
        of_hero = distinct_code[parsed.get(OF_HERO + request.name, nothing[:, None])]
        may_be_of_match = of_match.any() or request.in_long_table or not of_hero.any()
        is_of_match = may_be_of_match and (of_hero == of_hero[:, :1]).all()
        cells = np.where(of_match > 0, of_match, of_hero[:, 0]) if is_of_match else of_hero
        is_used = np.bincount(cells.ravel(), minlength=distinct_code.max() + 1) > 0
        used_texts = texts.unique().sort().filter(is_used)
        column = as_column(request, used_texts, (is_used.cumsum(dtype=np.int32) - 1)[cells])
        return marked_if_giveaway(request, column, parsed["radiant_win"])

    def _ban_column(self, codes: np.ndarray) -> Column:
        table = np.zeros((sum(map(len, self.bans)), max(each.shape[1] for each in self.bans), 3), np.int16)
        start = 0
        while self.bans:  # each block's table is freed as it is copied
            bans = self.bans.pop(0)
            table[start : start + len(bans), : bans.shape[1]] = bans
            start += len(bans)
        swapped = table[-codes[codes < 0]]
        swapped[..., BAN_SIDE] ^= (swapped[..., BAN_HERO] > 0) & (swapped[..., BAN_SIDE] != NO_SIDE)
        table[-codes[codes < 0]] = swapped
        return Column(table, Kind.BANS, index=np.abs(codes))
