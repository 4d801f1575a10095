"""Diagnostics of a scorer's advice, beside controls and rivals. docs/metrics.md explains each number."""

from dataclasses import asdict

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import PairTables
from dota_draft.data.simulator import Simulation, World
from dota_draft.data.snapshot import Snapshot
from dota_draft.draft.boards import Scorer
from dota_draft.draft.states import SCORED_STATES, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.answer_key import answer_key
from dota_draft.evaluation.coverage import state_coverage
from dota_draft.evaluation.jackknife import Estimate
from dota_draft.evaluation.movers import find_movers
from dota_draft.evaluation.pair_scores import RELATIONS, count_split, count_training, judge_pairs, pair_chances
from dota_draft.evaluation.rankers import hide_context, references
from dota_draft.evaluation.record import FORMAT, AdviceRecord, Cohort, RelationResult
from dota_draft.evaluation.replay import replay
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.evaluation.tables import print_advice

__all__ = ["AdviceRecord", "advice_metrics", "diagnose", "print_advice"]


def _cohort(bracket_games: np.ndarray, matches: Matches | None) -> Cohort:
    times = matches.start_time[matches.start_time > 0] if matches else np.empty(0)
    return {
        "matches": int(bracket_games.sum()),
        "rank_mix": (bracket_games / max(bracket_games.sum(), 1)).round(4).tolist(),
        "first_start": int(times.min()) if len(times) else None,
        "last_start": int(times.max()) if len(times) else None,
    }


def diagnose(
    scorer: Scorer, training: PairTables, snapshot: Snapshot, split: str, settings: Diagnostics
) -> AdviceRecord:
    """`training` holds the model's own counts, which may come from another snapshot. `split` is the held-out one."""
    if split == "train":
        raise UserError("Advice is judged on held-out matches, not on split 'train'. Choose val or test.")
    train, held_out, manifest = snapshot.split("train"), snapshot.split(split), snapshot.manifest
    heroes, rivals = np.flatnonzero(training.hero_games), references(training)
    training_counts, trained_here = count_training(training, train, heroes)
    held_out_counts, held_out_brackets = count_split(held_out, heroes), held_out.bracket_games()

    brackets = np.flatnonzero(training.bracket_games + held_out_brackets).tolist()
    by_bracket = {bracket: pair_chances(scorer, heroes, bracket) for bracket in brackets}
    rival_chances = {name: pair_chances(rival, heroes, 0) for name, rival in rivals.items()}  # they ignore rank

    def under(bracket_games: np.ndarray) -> tuple[Scorer, list[dict[str, np.ndarray]]]:
        """For one rank mix: the model's tier list, and for each relation every ranker's scores."""
        mix = bracket_games / bracket_games.sum()
        hidden = hide_context(scorer, heroes, mix)
        model = np.sum([mix[bracket] * chances for bracket, chances in by_bracket.items()], 0)
        both = {"model": model, "context_hidden": pair_chances(hidden, heroes, 0), **rival_chances}
        return hidden, [{name: chances[index] for name, chances in both.items()} for index in range(len(RELATIONS))]

    _, training_scores = under(training.bracket_games)
    hidden, held_out_scores = under(held_out_brackets if len(held_out) else training.bracket_games)
    pairs: dict[str, RelationResult] = {}
    for relation, in_sample, scores in zip(RELATIONS, training_scores, held_out_scores, strict=True):
        trained, counted = training_counts[relation], held_out_counts[relation]
        pairs[relation] = {
            "training": judge_pairs(in_sample, trained, settings),
            "held_out": judge_pairs(scores, counted, settings),
            "training_on_held_out_pairs": judge_pairs(scores, trained, settings, counted.games),
        }

    rankers, replayed, key = {"model": scorer, "context_hidden": hidden, **rivals}, None, None
    if settings.replay:
        replayed = replay(rankers, rivals["shrunk_pairs"], held_out, heroes, settings.alternatives)
    if settings.answer_key and manifest.simulation:
        key = answer_key(rankers, World(Simulation(**manifest.simulation)), held_out, heroes)
    against_enemy = training_scores[RELATIONS.index("enemy")]
    return {
        "format": FORMAT,
        "snapshot": manifest.name,
        "snapshot_hash": manifest.hash,
        "simulated": bool(manifest.simulation),
        "split": split,
        "settings": asdict(settings),
        "heroes": len(heroes),
        "trained_here": trained_here,
        "training": _cohort(training.bracket_games, train if trained_here else None),
        "held_out": _cohort(held_out_brackets, held_out),
        "pairs": pairs,
        "replay": replayed,
        "answer_key": key,
        "coverage": state_coverage(train, held_out),
        "movers": find_movers(against_enemy["model"], against_enemy["baseline"], training, heroes),
        "commonest_enemy": int(training.hero_games.argmax()),
    }


def _with_interval(name: str, lead: Estimate) -> dict[str, float | None]:
    return {name: lead["value"], f"{name}_low": lead["low"], f"{name}_high": lead["high"]}


def advice_metrics(record: AdviceRecord) -> dict[str, float]:
    """The model's headline numbers under their MLflow names. Undefined ones are left out."""
    split, metrics = record["split"], dict[str, float | None]()
    for relation, results in record["pairs"].items():
        for counted, result in (("train", results["training"]), (split, results["held_out"])):
            prefix = f"advice/{counted}/{relation}"
            metrics[f"{prefix}/contexts"] = result["contexts"]
            if result["top_five"]:
                model = result["top_five"]["rankers"]["model"]
                metrics[f"{prefix}/top5"] = model["score"]
                metrics |= _with_interval(f"{prefix}/top5_gain", model["gain"])
                metrics[f"{prefix}/top5_over_shrunk"] = model["over_shrunk"]["value"]
                metrics[f"{prefix}/partial_spearman"] = result["partial_spearman"]["model"]
    if record["replay"] and (picks := record["replay"]["picks"]):
        model = picks["all"]["rankers"]["model"]
        metrics[f"advice/{split}/replay/score"] = model["score"]
        metrics |= _with_interval(f"advice/{split}/replay/gain", model["gain"])
        metrics |= _with_interval(f"advice/{split}/replay/over_shrunk", model["over_shrunk"])
        for pick in picks.keys() - {"all"}:
            metrics[f"advice/{split}/replay/pick{pick}_gain"] = picks[pick]["rankers"]["model"]["gain"]["value"]
    if key := record["answer_key"]:
        excess = [key["excess_log_loss"][state_name(state)] for state in SCORED_STATES]
        metrics[f"advice/{split}/truth/regret"] = key["regret"]["all"]["model"]
        metrics[f"advice/{split}/truth/excess_log_loss"] = sum(excess) / len(excess)
    return {name: float(value) for name, value in sorted(metrics.items()) if value is not None}
