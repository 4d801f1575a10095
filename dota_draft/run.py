"""A finished run, as the API hands it out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from dota_draft.models.saved import load_model
from dota_draft.runs.measuring import EvalSet
from dota_draft.store.finding import fetch_model
from dota_draft.store.record import RunRecord

if TYPE_CHECKING:
    import polars as pl

    from dota_draft.inspection import InspectedModel


@dataclass
class Run:
    record: RunRecord = field(compare=False, repr=False)
    eval_set: EvalSet | None = field(default=None, compare=False, repr=False)  # the matches that `train` judged it on
    id: str = field(init=False)
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.id, self.name = self.record.id, self.record.name
        self.metrics = self.record.metrics  # by MLflow name; a curve has its last value
        self.params, self.tags = self.record.params, self.record.tags

    @cached_property
    def model(self) -> "InspectedModel":
        """Its `network`, its `card`, `score`, which is a scorer, and frames of what it has learnt about heroes."""
        from dota_draft.inspection import InspectedModel

        return InspectedModel.of(load_model(fetch_model(self.id)))

    def predict(self, boards: "pl.DataFrame") -> "pl.DataFrame":
        """The frame, with `p_radiant`."""
        from dota_draft.advisor.predictions import predict_frame

        return predict_frame(self.model, boards)
