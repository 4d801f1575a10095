"""A finished run, as the API hands it out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dota_draft.errors import UserError
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import made_here
from dota_draft.runs.measuring import Examiner, defined_metrics
from dota_draft.runs.stages import Job
from dota_draft.store.client import open_store, store_errors
from dota_draft.store.finding import fetch_model, find_run_id
from dota_draft.store.library import StoredRun
from dota_draft.store.paths import has_store, runs_folder

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Run:
    id: str
    name: str
    metrics: dict[str, float] = field(repr=False, compare=False)  # by MLflow name; a curve has its last value
    params: dict[str, str] = field(repr=False)
    tags: dict[str, str] = field(repr=False, compare=False)
    _model: SavedModel | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, stored: StoredRun) -> "Run":
        return cls(
            stored.info.run_id, stored.info.run_name, defined_metrics(stored), stored.data.params, stored.data.tags
        )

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


def find_run(reference: str) -> Run:
    if not has_store():
        raise UserError(f"There are no runs in {runs_folder()} yet. Try: dota-draft train")
    with store_errors():
        return Run.of(open_store().client.get_run(find_run_id(reference)))


def run_of_job(job: Job, run_id: str, examiner: Examiner) -> Run:
    """With the settings and metrics that this job asked for, even if the run was first judged in another way."""
    with store_errors():
        stored = open_store().client.get_run(run_id)
    run, config = Run.of(stored), job.cell.config
    run.metrics = examiner.metrics(open_store(), stored, job.cell.exam, job.wanted)
    run.params |= {"eval_snapshot": str(config.eval_snapshot), "eval_split": config.eval_split}
    if made_here([config.arch["_target_"]]):
        _ = run.model  # now, while the notebook's class is still the one that it trained with
    return run
