"""The diagnostics of an ablation's advice, as frames."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from dota_draft.errors import UserError
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.evaluation.measurements import pair_diagnostics, replay_score
from dota_draft.evaluation.tables import ranker_frame
from dota_draft.studies.ablation.pairing import PairedArms
from dota_draft.studies.ablation.replicates import Replicate

_OWN = ("model", "context_hidden")  # the other rankers do not depend on the arm
_NUMBERS = numbers("score", "gain", "low", "high", "over_hidden", "over_shrunk", "partial_spearman")


def _pair_scores(replicate: Replicate) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each context and split counted, with its rankers."""
    for reading in replicate.readings(pair_diagnostics(replicate.diagnostics)):
        for context, results in reading.record["pairs"].items():
            for counted in ("held_out", "training"):
                if top_five := results[counted]["top_five"]:
                    yield context, counted, ranker_frame(top_five, results[counted]["partial_spearman"])


def _replay_scores(replicate: Replicate) -> Iterator[tuple[str, str, pl.DataFrame]]:
    for reading in replicate.readings(replay_score(replicate.diagnostics)):
        if reading.record["picks"]:
            yield "replay", "held_out", ranker_frame(reading.record["picks"]["all"])


def needs_stand_in(study: PairedArms, arm: str) -> bool:
    """Whether the study took no diagnostic of this arm's advice that is defined on so few matches."""
    replicate = study.first(arm)
    has_pairs = any(results["held_out"]["top_five"] for results in replicate.pair_diagnostics["pairs"].values())
    return not has_pairs and replay_score(replicate.diagnostics) not in study.measurements(replicate)


def advice(study: PairedArms, ranking: Sequence[str]) -> pl.DataFrame:
    rows = []
    leads = pl.col("gain", "over_hidden", "over_shrunk").struct["value"].name.keep()
    for arm, seed, replicate in study.each_replicate():
        scores = list(_pair_scores(replicate))
        if replay_score(replicate.diagnostics) in study.measurements(replicate):
            scores += _replay_scores(replicate)
        elif replicate is study.first(ranking[0]) and needs_stand_in(study, arm):
            # One run only: a replay can cost as much as the rest of the report.
            with suppress(UserError):  # its model or matches are not here
                scores += _replay_scores(replicate.first_fold())
        for context, counted, rankers in scores:
            about = {"arm": arm, "seed": seed, "context": context, "counted": counted}
            flat = rankers.with_columns(leads, pl.col("gain").struct.field("low", "high"))
            rows += [about | row for row in flat.rows(named=True)]
    return frame_of(rows, texts("arm") | counts("seed") | texts("context", "counted", "ranker") | _NUMBERS)


def advice_summary(
    study: PairedArms, ranking: Sequence[str], every_run: pl.DataFrame, gains: pl.DataFrame
) -> pl.DataFrame:
    """`every_run` is the `advice` frame. An interval is left out where it would be a mean of intervals."""
    keys = ["context", "arm", "ranker"]
    means = every_run.group_by(*keys, "counted").agg(
        pl.col(*_NUMBERS).mean(), seeds=pl.col("seed").n_unique(), runs=pl.len()
    )
    in_sample = means.filter(counted="training").select(*keys, gain_in_sample="gain")
    held_out = means.filter(counted="held_out").join(in_sample, keys, "left")
    over_seeds = {(arm, name): ends for arm, name, *ends in gains["arm", "measure", "low", "high"].rows()}
    rows = []
    for context in ("enemy", "teammate", "replay"):
        found = {(row["arm"], row["ranker"]): row for row in held_out.filter(context=context).rows(named=True)}
        arms = [arm for arm in ranking if (arm, "model") in found]
        rivals = sorted(key for key in found if key[0] in arms[:1] and key[1] not in _OWN)
        for arm, ranker in [*((arm, ranker) for arm in arms for ranker in _OWN), *rivals]:
            row = found[arm, ranker]
            same_for_all_seeds = ranker not in _OWN and not study.definition.folds
            if row["runs"] > 1 and not same_for_all_seeds:
                ends = over_seeds.get((arm, f"{context}_gain")) if ranker == "model" else None
                row["low"], row["high"] = ends or (None, None)
            rows.append(row)
    return frame_of(rows, texts(*keys) | counts("seeds") | _NUMBERS | numbers("gain_in_sample"))
