"""Results are polars frames, and a table is a frame as text, for the terminal and the page alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import polars as pl

from dota_draft.terminal import print_table


def frame_of(rows: Iterable[Any], schema: Any) -> pl.DataFrame:
    """Rows are tuples in the schema's order, or dicts, of which only the schema's keys are read."""
    return pl.DataFrame(list(rows), schema, orient="row", infer_schema_length=None)


def texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


def counts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Int64)


def numbers(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Float64)


def with_interval(column: str) -> pl.Expr:
    """A column and the columns `low` and `high` as one, which a table shows as `value [low, high]`."""
    return pl.struct(pl.col(column).alias("value"), "low", "high").alias(column)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves AUC and Radiant alone."""
    return text[:1].upper() + text[1:]


def shown(value: Any, number_format: str) -> str:
    """A dict is a value with its interval."""
    if isinstance(value, dict):
        middle, low, high = (shown(value[key], number_format) for key in ("value", "low", "high"))
        return middle if value["low"] is None else f"{middle} [{low}, {high}]"
    if isinstance(value, float):
        return format(value, number_format)
    if type(value) is int:
        return f"{value:,}"
    return "–" if value is None else str(value)


@dataclass(frozen=True)
class TextTable:
    title: str
    frame: pl.DataFrame
    number_format: str = ".2f"
    formats: Mapping[str, str] = field(default_factory=dict)  # by column, for those that differ
    headings: Mapping[str, str] = field(default_factory=dict)  # by column, where its name will not do
    name: str = ""  # for its files in a report. By default, its section's
    source: str = ""  # the matches that judge, if they are not those of the whole report

    @property
    def header(self) -> list[str]:
        return [self.headings.get(name, capitalised(name.replace("_", " "))) for name in self.frame.columns]

    @property
    def rows(self) -> list[list[str]]:
        formats = [self.formats.get(name, self.number_format) for name in self.frame.columns]
        return [list(map(shown, row, formats)) for row in self.frame.rows()]

    @property
    def text_columns(self) -> int:
        """How many columns, from the left, are aligned to the left."""
        return len(list(takewhile(lambda kind: kind == pl.String, self.frame.dtypes)))

    def print(self) -> None:
        print_table(self.title, self.header, self.rows, self.text_columns)
