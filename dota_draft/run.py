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
    """A finished run.

    Its `metrics`, `params` and `tags` are dicts under MLflow's names. A curve has its last value there.
    """

    record: RunRecord = field(compare=False, repr=False)
    eval_set: EvalSet | None = field(default=None, compare=False, repr=False)  # the matches that `train` judged it on
    id: str = field(init=False)  # MLflow's run id
    name: str = field(init=False)  # such as `transformer-uniform epochs=4 seed=0 @vh`

    def __post_init__(self) -> None:
        self.id, self.name = self.record.id, self.record.name
        self.metrics = self.record.metrics
        self.params, self.tags = self.record.params, self.record.tags

    @cached_property
    def model(self) -> "InspectedModel":
        """The trained model, loaded on first use."""
        from dota_draft.inspection import InspectedModel

        return InspectedModel.of(load_model(fetch_model(self.id)))

    def predict(self, boards: "pl.DataFrame") -> "pl.DataFrame":
        """The frame of boards, with Radiant's win chance in `p_radiant`."""
        from dota_draft.advisor.predictions import predict_frame

        return predict_frame(self.model, boards)
