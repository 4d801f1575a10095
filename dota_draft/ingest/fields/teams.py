"""Heroes and teams from cells: a list in one column, five columns, or a column for every hero."""

import re

import numpy as np
import polars as pl

from dota_draft.draft.heroes import MAX_HERO_ID, ids_by_name, name_key
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.headers import header_key, shown, side_of, sideless
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text, integers, whole_number


def _hero_id(text: str) -> int:
    return ids_by_name().get(name_key(text)) or whole_number(text.strip("[]{}() "))


def hero_ids(column: pl.Series) -> np.ndarray:
    """(n,) from ids or names."""
    return integers(column, _hero_id, MAX_HERO_ID)


def named_heroes(column: pl.Series) -> np.ndarray:
    """(n,) from names alone."""
    return np.where(as_text(column).str.contains("[A-Za-z]").fill_null(True), hero_ids(column), UNREADABLE)


def team_tokens(teams: pl.Series) -> pl.Series:
    """Lists of ids or names, between any of the usual separators. Spaces separate only where nothing else does."""
    team = pl.first().str.replace_all(r"""[\[\]{}()"]|\bnp\.int\d+""", "").str.replace_all(r"(\d)-|' '", "$1,")
    spaced = ~team.str.contains(r"[,;|/]") | ~team.str.contains(r"\p{L}")
    team = pl.when(spaced).then(team.str.replace_all(r"\s+", ",")).otherwise(team).str.replace_all("'", "")
    return teams.to_frame().select(team.str.extract_all(r"[^,;|/\s][^,;|/]*")).to_series()


def _split_any(teams: pl.Series) -> np.ndarray:
    tokens = team_tokens(teams)
    heroes = np.column_stack([hero_ids(tokens.list.get(slot, null_on_oob=True)) for slot in range(TEAM_SIZE)])
    heroes[(tokens.list.len() > TEAM_SIZE).to_numpy(), 0] = EMPTY
    return heroes


def marked_hero(header: str) -> int | None:
    """The hero that a header such as 'Axe', 'hero_2' or 'radiant_axe' stands for."""
    name = "".join(word for word in sideless(header) if word not in ("hero", "id", "npc", "dota", "h"))
    return int(name) if name.isdecimal() and len(name) <= 3 else ids_by_name().get(name)


def _marked(columns: list[pl.Series], side: int) -> np.ndarray:
    """Each hero's column marks its team with 1. One that serves both sides marks Dire with -1."""
    mark = "-1" if side == 1 and side_of(columns[0].name) is None else "1"
    spellings = [mark, f"{mark}.0", f" {mark}"]
    if mark == "1":
        spellings += ["true", "True", "TRUE"]
    marks = pl.DataFrame(columns).select(pl.all().cast(pl.String).is_in(spellings).fill_null(False)).to_numpy()
    ids, five = np.array([marked_hero(column.name) for column in columns]), marks.sum(1) == TEAM_SIZE
    heroes = np.full((len(marks), TEAM_SIZE), EMPTY, np.int16)
    heroes[five] = ids[marks[five].nonzero()[1]].reshape(-1, TEAM_SIZE)
    return heroes


def team_heroes(columns: list[pl.Series], side: int = 0) -> np.ndarray:
    """(n, 5) int16. A team that is not five strong has an EMPTY."""
    if len(columns) > TEAM_SIZE:
        return _marked(columns, side)
    if len(columns) == TEAM_SIZE:
        return np.column_stack([hero_ids(column) for column in columns]).astype(np.int16)
    teams = as_text(columns[0]).fill_null("")
    # Nearly every row is five ids around the file's one separator, and a literal split is far quicker than a pattern.
    sample = " ".join(teams.head(20))
    separator = found[1] if (found := re.search(r"\d(, |[,;| ])\d", sample)) else ","
    slots = teams.str.strip_chars("[]{}").str.splitn(separator, TEAM_SIZE).struct.unnest()
    heroes = slots.select(pl.all().cast(pl.Int16, strict=False).fill_null(EMPTY)).to_numpy(writable=True)
    odd = np.flatnonzero((heroes.view(np.uint16) > MAX_HERO_ID).any(1))
    if len(odd):
        heroes[odd] = _split_any(teams.gather(odd))
    return heroes


def check_hero_table(sample: pl.DataFrame) -> None:
    """Refuse a table of heroes that has its own numbering, since every hero_id beside it would mean another hero."""
    by_key = {header_key(column.name): column for column in sample}
    ids = by_key.get("heroid", by_key.get("id"))
    if ids is None or ids.dtype.is_nested():
        return
    for column in sample.select(pl.col(pl.String)):
        named, numbered = named_heroes(column), hero_ids(ids)
        wrong = (named > 0) & (numbered > 0) & (named != numbered)
        if len(set(named[named > 0])) > 0.8 * len(named) and wrong.mean() > 0.1:
            row = int(wrong.argmax())
            raise UserError(
                f"it gives {shown(column[row])} the id {numbered[row]}, where Valve's is {named[row]}. "
                "Put the heroes' names in the matches and pass them to dota_draft.api.ingest(frame)."
            )
