"""The diagnostics of one model on one snapshot, as plain JSON. Tables and figures need nothing else."""

from typing import Any, TypedDict

from dota_draft.draft.states import SCORED_STATES, state_name
from dota_draft.evaluation.answer_key import AnswerKey
from dota_draft.evaluation.coverage import Coverage
from dota_draft.evaluation.jackknife import Estimate
from dota_draft.evaluation.movers import Movers
from dota_draft.evaluation.pair_scores import PairResult
from dota_draft.evaluation.replay import Replay

FORMAT = 1
# Each ranker's key in a record, and its label.
RANKERS = {
    "model": "Model",
    "shrunk_pairs": "Rival: shrunk pair rates",
    "raw_pairs": "Rival: raw pair rates",
    "context_hidden": "Control: context hidden",
    "baseline": "Control: baseline tier list",
    "random": "Control: random",
    "constant": "Control: constant",
}


class SplitFacts(TypedDict):
    matches: int
    rank_mix: list[float]  # share of matches in each bracket
    first_start: int | None  # Unix seconds
    last_start: int | None


class RelationResult(TypedDict):
    """The same rankers, counted three ways."""

    training: PairResult  # in-sample
    held_out: PairResult
    training_on_held_out_pairs: PairResult  # the held-out split's candidates and rankings, with training win rates


class AdviceRecord(TypedDict):
    format: int
    snapshot: str
    snapshot_hash: str
    simulated: bool
    split: str  # the held-out one
    settings: dict[str, Any]
    heroes: int  # those with training games: the only candidates and contexts
    trained_here: bool  # if not, the training matches are unknown, so training results have no interval or dates
    training: SplitFacts
    held_out: SplitFacts
    pairs: dict[str, RelationResult]  # enemy and teammate
    coverage: Coverage
    movers: dict[str, Movers]  # by enemy id
    commonest_enemy: int


def _with_interval(name: str, lead: Estimate) -> dict[str, float | None]:
    return {name: lead["value"], f"{name}_low": lead["low"], f"{name}_high": lead["high"]}


def _defined(metrics: dict[str, float | None]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if value is not None}


def advice_metrics(record: AdviceRecord, split: str) -> dict[str, float]:
    """The model's headline numbers under their MLflow names. The in-sample ones go with the validation split's."""
    metrics: dict[str, float | None] = {}
    for relation, results in record["pairs"].items():
        counted = {split: results["held_out"]}
        if split == "val":
            counted["train"] = results["training"]
        for name, result in counted.items():
            prefix = f"advice/{name}/{relation}"
            metrics[f"{prefix}/contexts"] = result["contexts"]
            if result["top_five"]:
                model = result["top_five"]["rankers"]["model"]
                metrics[f"{prefix}/top5"] = model["score"]
                metrics |= _with_interval(f"{prefix}/top5_gain", model["gain"])
                metrics[f"{prefix}/top5_over_shrunk"] = model["over_shrunk"]["value"]
                metrics[f"{prefix}/partial_spearman"] = result["partial_spearman"]["model"]
    return _defined(metrics)


def replay_metrics(record: Replay, split: str) -> dict[str, float]:
    if record["undefined"]:
        return {}
    prefix, by_pick = f"advice/{split}/replay", {pick: c["rankers"]["model"] for pick, c in record["picks"].items()}
    overall = by_pick.pop("all")
    metrics: dict[str, float | None] = {f"{prefix}/score": overall["score"]}
    metrics |= _with_interval(f"{prefix}/gain", overall["gain"])
    metrics |= _with_interval(f"{prefix}/over_shrunk", overall["over_shrunk"])
    metrics |= {f"{prefix}/pick{pick}_gain": model["gain"]["value"] for pick, model in by_pick.items()}
    return _defined(metrics)


def answer_key_metrics(record: AnswerKey, split: str) -> dict[str, float]:
    if record["undefined"]:
        return {}
    excess = [record["excess_log_loss"][state_name(state)] for state in SCORED_STATES]
    return {
        f"advice/{split}/truth/regret": record["regret"]["all"]["model"],
        f"advice/{split}/truth/excess_log_loss": sum(excess) / len(excess),
    }
