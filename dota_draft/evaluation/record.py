"""The diagnostics of one model on one snapshot, as plain JSON. Tables and figures need nothing else."""

from typing import Any, TypedDict

from dota_draft.evaluation.answer_key import AnswerKey
from dota_draft.evaluation.coverage import Coverage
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


class Cohort(TypedDict):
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
    split: str  # the held-out one: val or test
    settings: dict[str, Any]
    heroes: int  # those with training games: the only candidates and contexts
    trained_here: bool  # if not, the training matches are unknown, so training results have no interval or dates
    training: Cohort
    held_out: Cohort
    pairs: dict[str, RelationResult]  # enemy and teammate
    replay: Replay | None  # None unless asked for
    answer_key: AnswerKey | None  # None unless asked for, on simulated matches
    coverage: Coverage
    movers: dict[str, Movers]  # by enemy id
    commonest_enemy: int
