"""Judging a model on held-out matches, and storing the result with its run."""

import json
import time
from dataclasses import asdict, dataclass

from mlflow import MlflowClient
from mlflow.entities import Metric

from dota_draft.data.snapshot import Snapshot
from dota_draft.draft.states import STATES
from dota_draft.errors import UserError
from dota_draft.evaluation.advice import AdviceRecord, advice_metrics, diagnose
from dota_draft.evaluation.log_loss import StateLosses, state_losses
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import check_hero_ids
from dota_draft.terminal import progress_bar


@dataclass(frozen=True)
class Judgement:
    split: str
    losses: StateLosses
    advice: AdviceRecord
    boards_per_s: float  # over the 36 states: masking, scoring and every statistic of the losses

    @property
    def metrics(self) -> dict[str, float]:
        speed = {"scoring/boards_per_s": self.boards_per_s}
        return self.losses.metrics(self.split) | advice_metrics(self.advice) | speed


def judge(model: SavedModel, snapshot: Snapshot, split: str, diagnostics: Diagnostics) -> Judgement:
    matches = snapshot.split(split)
    if not len(matches):
        raise UserError(f"The {split} split of '{snapshot.manifest.name}' is empty. Use a snapshot with more matches.")
    check_hero_ids(int(matches.heroes.max()), len(model.pairs.hero_games))
    started = time.perf_counter()
    with progress_bar() as bar:
        task = bar.add_task("scoring states")
        losses = state_losses(
            model.score,
            matches,
            model.card.radiant_rate,
            snapshot.split("train").trace_sides,
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    speed = len(STATES) * len(matches) / (time.perf_counter() - started)
    return Judgement(split, losses, diagnose(model.score, model.pairs, snapshot, split, diagnostics), speed)


def store_judgement(client: MlflowClient, run_id: str, judgement: Judgement, other_snapshot: str | None = None) -> None:
    """Metrics go under `val/`, `test/` and `advice/`, and the records to `SPLIT/losses.json` and `SPLIT/advice.json`.

    On a snapshot that the run did not train on, all of those names start with `on/SNAPSHOT/`.
    """
    prefix, now = f"on/{other_snapshot}/" if other_snapshot else "", int(time.time() * 1000)
    for name, record in (("losses", asdict(judgement.losses)), ("advice", judgement.advice)):
        client.log_text(run_id, json.dumps(record, allow_nan=False), f"{prefix}{judgement.split}/{name}.json")
    # The training figures belong to the validation reading, whose threshold a test reading need not share.
    metrics = [item for item in judgement.metrics.items() if judgement.split == "val" or "/train/" not in item[0]]
    client.log_batch(run_id, metrics=[Metric(prefix + key, value, now, 0) for key, value in metrics])


def store_figures(client: MlflowClient, run_id: str, advice: AdviceRecord) -> None:
    from dota_draft.evaluation.figures import coverage_figure, movers_figure  # matplotlib is slow to import

    client.log_figure(run_id, coverage_figure(advice), "figures/state_coverage.png")
    client.log_figure(run_id, movers_figure(advice, advice["commonest_enemy"]), "figures/movers.png")
