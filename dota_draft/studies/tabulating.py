"""What a study's frames share."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl


def frame_of(rows: Iterable[Sequence[Any]], schema: Any) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema, orient="row", infer_schema_length=None)


def texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


def counts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Int64)


def numbers(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Float64)
