"""A finished run, as the API hands it out."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import made_here
from dota_draft.runs.measuring import EvalSet, Evaluator
from dota_draft.runs.stages import Job
from dota_draft.store.client import open_store
from dota_draft.store.finding import fetch_model
from dota_draft.store.record import RunRecord

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Run:
    record: RunRecord = field(compare=False, repr=False)
    eval_set: EvalSet | None = field(default=None, compare=False, repr=False)  # that its command judged it on
    id: str = field(init=False)
    name: str = field(init=False)
    _model: SavedModel | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.id, self.name = self.record.id, self.record.name
        self.metrics = self.record.metrics  # by MLflow name; a curve has its last value
        self.params, self.tags = self.record.params, self.record.tags

    @property
    def model(self) -> SavedModel:
        """Its `network`, its `card`, and `score`, which is a scorer."""
        if self._model is None:
            self._model = load_model(fetch_model(self.id))
        return self._model

    def predict(self, boards: "pl.DataFrame") -> "pl.DataFrame":
        """The frame, with `p_radiant`."""
        from dota_draft.advisor.predictions import predict_frame

        return predict_frame(self.model, boards)


def run_of_job(job: Job, run_id: str, evaluator: Evaluator) -> Run:
    """With the settings and metrics that this job asked for, even if the run was first judged in another way."""
    store, config, eval_set = open_store(), job.cell.config, job.cell.eval_set
    stored = store.run(run_id)
    params = stored.params | {"eval_snapshot": str(config.eval_snapshot), "eval_split": config.eval_split}
    metrics = evaluator.metrics(store, stored, eval_set, job.wanted)
    run = Run(replace(stored, params=params, metrics=metrics), eval_set if job.wanted else None)
    if made_here([config.arch["_target_"]]):
        _ = run.model  # now, while the notebook's class is still the one that it trained with
    return run
