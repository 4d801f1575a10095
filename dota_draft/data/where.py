"""`train_where`: a condition in polars SQL over the columns of matches."""

import re

import numpy as np
import polars as pl

from dota_draft.data.columns import BAN_HERO, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.errors import UserError

# A subquery can read any file or address as it is parsed, and a study may come from a stranger.
_SUBQUERY = re.compile(r"\b(select|from)\b", re.IGNORECASE)
_TEXT = re.compile(r"'[^']*'")


def satisfying(condition: str, matches: Matches) -> np.ndarray:
    """(matches,) bool. As in SQL, a match is left out where a missing value leaves the condition unknown."""
    example = f"Write a condition such as duration > 1800, over: {', '.join([*matches.column_names, 'heroes'])}."
    if _SUBQUERY.search(condition):
        raise UserError(f"train_where={condition} may not hold SELECT or FROM. {example}")
    if {"&", "|"} & set(_TEXT.sub("", condition)):  # they bind before a comparison does, and may raise no error
        raise UserError(f"train_where={condition} is SQL. Write AND for &, and OR for |.")
    try:
        table = pl.DataFrame([_series(name, matches) for name in columns_in(condition)])
        answers = table.select(_expression(condition)).to_series() if table.width else None
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise UserError(f"Cannot apply train_where={condition}: {reason}. {example}") from None
    if answers is None or answers.dtype != pl.Boolean or len(answers) != len(matches):
        raise UserError(f"train_where={condition} is not true or false for each match. {example}")
    return answers.fill_null(False).to_numpy()


def columns_in(condition: str) -> set[str]:
    """The names that it reads. Only for a condition that has passed the checks of `satisfying`."""
    return set(_expression(condition).meta.root_names())


def _expression(condition: str) -> pl.Expr:
    return pl.sql_expr(f"({condition})")  # in brackets, or a stray last word would pass for an alias


def _series(name: str, matches: Matches) -> pl.Series:
    """The heroes, the bans and a column for each hero are lists."""
    if name == "radiant_win":
        return pl.Series(name, matches.radiant_win)
    if name == "heroes":
        return pl.Series(name, matches.heroes).arr.to_list()
    column = matches.column(name)
    if column.identifies_player:
        raise UserError(f"'{name}' identifies players by arbitrary numbers, so train_where cannot use it. Try games.")
    if column.kind == Kind.BANS:
        return pl.Series(name, column.values[..., BAN_HERO]).arr.to_list().list.filter(pl.element() > 0)
    flat = _labels(column) if column.kind == Kind.CATEGORY else pl.Series(column.values.ravel(), nan_to_null=True)
    return (flat.reshape(column.values.shape).arr.to_list() if column.per_hero else flat).alias(name)


def _labels(column: Column) -> pl.Series:
    """Numbered categories are numbers, so that region = 3 works."""
    labels = pl.Series([None, *column.labels], dtype=pl.String)
    numbers = labels.cast(pl.Int64, strict=False)
    return (numbers if numbers.null_count() == 1 else labels).gather(column.values.ravel())
