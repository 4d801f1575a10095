"""What cells mean. Plain whole numbers are converted in bulk; any other spelling once for each distinct text."""

import re
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.headers import shown

# Values are never negative, so these codes can share their arrays. A larger code says more, so repeats merge by
# maximum.
EMPTY, ABSENT, UNREADABLE = -1, -2, -3  # an empty cell; a source with no such column; text that means nothing
BLANKS = ("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "nat", "\\n")


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    if isinstance(column.dtype, pl.Duration):
        column = column.dt.total_seconds()
    try:
        if isinstance(column.dtype, pl.List | pl.Array):
            return column.cast(pl.List(pl.String)).list.join(",")
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise UserError(f"column {shown(column.name)} holds {column.dtype}, not numbers or text.") from None


def defused(text: pl.Expr) -> pl.Expr:
    """Escape text that a spreadsheet would run as a formula, even a part that its own separator would split off."""
    return text.str.replace_all(r"""(^|[;\t\r\n])([\s"]*[=+\-@])""", "$1'$2")


def whole_number(text: str) -> int:
    """Also reads 12.0, 1.2e1 and digits grouped in threes. '1.234' could be a decimal, so it raises ValueError."""
    if re.fullmatch(r"\d{1,3}(?:([, '])\d{3}(?:\1\d{3})*|(?:\.\d{3}){2,})", text):
        return int(re.sub(r"\D", "", text))
    if re.fullmatch(r"\d{1,3}\.\d{3}", text) or not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def integers(column: pl.Series, spelled: Callable[[str], int], most: int) -> np.ndarray:
    """(n,) int64 from 0 to `most`, EMPTY or UNREADABLE."""

    def convert(text: str) -> int:
        text = unicodedata.normalize("NFKC", text).strip().casefold()
        try:
            return EMPTY if text in BLANKS else value if 0 <= (value := spelled(text)) <= most else UNREADABLE
        except (ValueError, KeyError, OverflowError, UserError):
            return UNREADABLE

    text = column if column.dtype.is_integer() else as_text(column)
    values = text.cast(pl.Int64, strict=False)
    if values.null_count() > text.null_count() and text.dtype == pl.String:
        values = text.str.strip_chars().str.strip_suffix(".0").cast(pl.Int64, strict=False)
    result = values.fill_null(EMPTY).to_numpy(writable=True)
    odd = np.flatnonzero(((result < 0) | (result > most)) & text.is_not_null().to_numpy())
    if len(odd):
        spellings = as_text(text.gather(odd))
        distinct = spellings.unique()
        result[odd] = spellings.replace_strict(distinct, [convert(each) for each in distinct], return_dtype=pl.Int64)
    return result


def as_word(cell: object) -> str:
    return str(cell).strip().casefold().removesuffix(".0")


def from_words(column: pl.Series, meanings: Mapping[str, int]) -> np.ndarray:
    """(n,) int8 for a column of few distinct words, in any case: each cell's meaning, EMPTY or UNREADABLE."""

    def meaning(cell: object) -> int:
        word = as_word(cell)
        return meanings.get(word, EMPTY if word in BLANKS else UNREADABLE)

    if column.dtype == pl.Boolean:
        return np.array([meaning(False), meaning(True), EMPTY], np.int8)[column.cast(pl.Int8).fill_null(2)]
    cells = column if column.dtype.is_integer() else as_text(column)
    distinct = cells.unique().drop_nulls()
    codes = pl.Series([meaning(cell) for cell in distinct], dtype=pl.Int8)
    return cells.replace_strict(distinct, codes, default=EMPTY, return_dtype=pl.Int8).fill_null(EMPTY).to_numpy()
