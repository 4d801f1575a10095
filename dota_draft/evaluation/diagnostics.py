"""Measures of a scorer's advice, beside controls and rivals. docs/methods/measures.md explains each number."""

from typing import Any, TypedDict

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.data.simulator import world_of
from dota_draft.data.snapshot import Snapshot
from dota_draft.draft import masks
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import MIN_TRACES
from dota_draft.draft.orders import fit_eagerness
from dota_draft.draft.states import visits
from dota_draft.evaluation.held_out import HeldOut, once
from dota_draft.evaluation.jackknife import rounded
from dota_draft.evaluation.picks.answer_key import AnswerKey, answer_key, no_answer_key
from dota_draft.evaluation.picks.pair_scores import (
    RELATIONS,
    Counts,
    Movers,
    PairResult,
    count_split,
    count_whole,
    eligible_pairs,
    find_movers,
    judge_pairs,
    pair_chances,
)
from dota_draft.evaluation.picks.rankers import hide_context, rivals_and_controls
from dota_draft.evaluation.picks.replay import Replay, replay
from dota_draft.evaluation.picks.worth import FEWEST_MATCHES, Appraiser, Pool, Worth, no_worth
from dota_draft.evaluation.settings import Diagnostics

FORMAT = 1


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


class MaskCoverage(TypedDict):
    source: str
    probabilities: list[list[float]]  # [Radiant heroes][Dire heroes]
    outside: dict[str, float]  # per cent outside the prefix, asked and scored states, and any `traces`


class Coverage(TypedDict):
    """Which states real drafts reach, and how much of each mask is spent elsewhere."""

    draft_format: dict[str, Any]  # of a `DraftFormat`
    traces: int
    visits: list[list[int]]  # traces that pass through each state
    states: int  # states that any trace passes through
    masks: dict[str, MaskCoverage]


class PairDiagnostics(TypedDict):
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


def _trained_heroes(matches: HeldOut) -> np.ndarray:
    return np.flatnonzero(matches.counts.hero_games)


@once
def _rivals(matches: HeldOut) -> dict[str, Scorer]:
    return rivals_and_controls(matches.counts)


@once
def _rival_chances(matches: HeldOut) -> dict[str, np.ndarray]:
    """The rivals' `pair_chances`, which do not depend on rank."""
    return {name: pair_chances(rival, _trained_heroes(matches), 0) for name, rival in _rivals(matches).items()}


@once
def _pair_counts(matches: HeldOut) -> tuple[dict[str, Counts], dict[str, Counts]]:
    """On the training matches, in blocks if they are at hand, and on the held-out ones."""
    heroes = _trained_heroes(matches)
    training = count_split(matches.training, heroes) if matches.training else count_whole(matches.counts, heroes)
    return training, count_split(matches, heroes)


def _facts(bracket_games: np.ndarray, matches: Matches | None) -> SplitFacts:
    times = matches.start_time[matches.start_time > 0] if matches else np.empty(0)
    return {
        "matches": int(bracket_games.sum()),
        "rank_mix": (bracket_games / max(bracket_games.sum(), 1)).round(4).tolist(),
        "first_start": int(times.min()) if len(times) else None,
        "last_start": int(times.max()) if len(times) else None,
    }


def _state_coverage(snapshot: Snapshot) -> Coverage:
    """Visits count the traces outside the test split. The `trace` mask uses the training split's, as in training."""
    sides, training = snapshot.split("trainval").trace_sides, snapshot.split("train").trace_sides
    passed, draft_format = visits(sides), snapshot.draft_format
    inside = {name: weights > 0 for name, weights in draft_format.summaries.items()}
    if len(sides):
        inside["traces"] = passed > 0
    shown = {
        "complete": masks.complete(training),
        "uniform": masks.uniform(training),
        "trace": masks.trace(training, draft_format),
        "alternating": masks.alternating(training),
        "scored": masks.scored(training, draft_format),
    }
    covered: dict[str, MaskCoverage] = {}
    for scheme, mask in shown.items():
        covered[scheme] = {
            "source": mask.source,
            "probabilities": mask.probabilities.round(6).tolist(),
            "outside": {name: rounded(100 * mask.probabilities[~states].sum()) for name, states in inside.items()},
        }
    return {
        "draft_format": draft_format.as_dict(),
        "traces": len(sides),
        "visits": passed.tolist(),
        "states": int((passed > 0).sum()),
        "masks": covered,
    }


def _pair_scores(
    scorer: Scorer, matches: HeldOut, by_bracket: dict[int, np.ndarray], bracket_games: np.ndarray
) -> dict[str, dict[str, np.ndarray]]:
    """The `pair_chances` for one rank mix, by relation and ranker. `by_bracket` has the scorer's own."""
    mix, heroes = bracket_games / bracket_games.sum(), _trained_heroes(matches)
    rankers = {
        "model": np.sum([mix[bracket] * chances for bracket, chances in by_bracket.items()], 0),
        "context_hidden": pair_chances(hide_context(scorer, heroes, mix), heroes, 0),
        **_rival_chances(matches),
    }
    return {relation: {name: both[index] for name, both in rankers.items()} for index, relation in enumerate(RELATIONS)}


def diagnose(scorer: Scorer, matches: HeldOut, min_games: int, min_candidates: int) -> PairDiagnostics:
    """Advice against one enemy and beside one teammate, the movers, and the coverage of states."""
    settings, heroes = Diagnostics(min_games, min_candidates), _trained_heroes(matches)
    training_brackets, held_out_brackets = matches.counts.bracket_games, matches.bracket_games()
    brackets = np.flatnonzero(training_brackets + held_out_brackets).tolist()
    training_counts, held_out_counts = _pair_counts(matches)
    scorer = matches.remembering(scorer)
    # The movers need every pair of enemies, but no score counts a pair of teammates that is not eligible.
    teammates = eligible_pairs(training_counts["teammate"].games, settings)
    teammates |= eligible_pairs(held_out_counts["teammate"].games, settings)
    by_bracket = {bracket: pair_chances(scorer, heroes, bracket, teammates) for bracket in brackets}
    training_scores = _pair_scores(scorer, matches, by_bracket, training_brackets)
    held_out_scores = _pair_scores(scorer, matches, by_bracket, held_out_brackets)
    pairs: dict[str, RelationResult] = {}
    for relation in RELATIONS:
        scores, trained, counted = held_out_scores[relation], training_counts[relation], held_out_counts[relation]
        pairs[relation] = {
            "training": judge_pairs(training_scores[relation], trained, settings),
            "held_out": judge_pairs(scores, counted, settings),
            "training_on_held_out_pairs": judge_pairs(scores, trained, settings, counted.games),
        }
    against_enemy, manifest = training_scores["enemy"], matches.snapshot.manifest
    return {
        "format": FORMAT,
        "snapshot": manifest.name,
        "snapshot_hash": manifest.hash,
        "simulated": manifest.is_simulated,
        "split": matches.split,
        "settings": {"min_games": min_games, "min_candidates": min_candidates},
        "heroes": len(heroes),
        "trained_here": matches.training is not None,
        "training": _facts(training_brackets, matches.training),
        "held_out": _facts(held_out_brackets, matches),
        "pairs": pairs,
        "coverage": _state_coverage(matches.snapshot),
        "movers": find_movers(against_enemy["model"], against_enemy["baseline"], matches.counts, heroes),
        "commonest_enemy": int(matches.counts.hero_games.argmax()),
    }


def _rankers(scorer: Scorer, matches: HeldOut) -> dict[str, Scorer]:
    scorer = matches.remembering(scorer)
    hidden = hide_context(scorer, _trained_heroes(matches), matches.bracket_games() / len(matches))
    return {"model": scorer, "context_hidden": hidden, **_rivals(matches)}


@once
def _eagerness(matches: HeldOut) -> np.ndarray | None:
    """From the snapshot's whole training split, so that every arm replays the same orders."""
    training = matches.snapshot.split("train")
    if len(training.trace_rows) < MIN_TRACES:
        return None
    heroes = max(training.table_size(), matches.table_size())
    return fit_eagerness(training.heroes[training.trace_rows], training.trace_slots, heroes)


def replayed(scorer: Scorer, matches: HeldOut, alternatives: int) -> Replay:
    rankers, heroes = _rankers(scorer, matches), _trained_heroes(matches)
    eagerness, draft_format = _eagerness(matches), matches.snapshot.draft_format
    return replay(rankers, rankers["shrunk_pairs"], matches, heroes, alternatives, eagerness, draft_format)


def appraised(scorer: Scorer, matches: HeldOut, pool: Pool) -> Worth:
    """Worth against a tier list of the `reference` matches, so arms with different training rows share a rival."""
    if len(matches) < FEWEST_MATCHES:
        return no_worth(pool, f"it needs {FEWEST_MATCHES:,} held-out matches, and has {len(matches):,}.")
    if (Appraiser, pool) not in matches.memo:
        if not len(reference := matches.reference):
            return no_worth(pool, "no matches are left to count a tier list on. Judge on the val split.")
        eagerness, draft_format = _eagerness(matches), matches.snapshot.draft_format
        matches.memo[Appraiser, pool] = Appraiser(matches, reference, pool, eagerness, draft_format)
    return matches.memo[Appraiser, pool].worth(matches.remembering(scorer))


def against_truth(scorer: Scorer, matches: HeldOut) -> AnswerKey:
    if not matches.snapshot.manifest.simulation:
        return no_answer_key("it needs snapshot=simulated, whose truth is known.")
    return answer_key(_rankers(scorer, matches), world_of(matches.snapshot), matches, _trained_heroes(matches))
