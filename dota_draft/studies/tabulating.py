"""What a study's frames share."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from dota_draft.studies.ablation.pairing import Judged
from dota_draft.studies.statistics import Effect


def frame_of(rows: Iterable[Sequence[Any]], schema: Any) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema, orient="row", infer_schema_length=None)


def texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


def counts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Int64)


def numbers(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Float64)


EFFECT_COLUMNS = numbers("value", "low", "high", "seed_margin", "match_margin") | counts("seeds")
VERDICT_COLUMNS = EFFECT_COLUMNS | texts("verdict") | numbers("adjusted_p") | {"by_seed": pl.List(pl.Float64)}


def effect_cells(effect: Effect) -> tuple[Any, ...]:
    return effect.value, *effect.interval, effect.seed_margin, effect.match_margin, len(effect.by_seed)


def verdict_cells(judged: Judged) -> tuple[Any, ...]:
    return *effect_cells(judged.effect), judged.verdict, judged.adjusted_p, judged.effect.by_seed
