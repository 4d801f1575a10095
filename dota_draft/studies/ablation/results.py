"""An ablation's results as polars frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import WORTH, pair_diagnostics, replay_score
from dota_draft.evaluation.measures import GAINS, STATE_NAMES, SUMMARIES
from dota_draft.evaluation.picks.decisions import PICKS
from dota_draft.evaluation.tables import ranker_frame
from dota_draft.studies.ablation.pairing import Compared, PairedArms, Part, Replicate
from dota_draft.studies.ablation.standings import standings

CURVES = {
    "own_mask": "curve/log_loss/own_mask",
    "1v1": "curve/log_loss/1v1",
    "5v5": "curve/log_loss/5v5",
    "training": "train/log_loss",
}
_EFFECT_COLUMNS = numbers("value", "low", "high", "seed_margin", "match_margin") | counts("seeds")
_VERDICT_COLUMNS = _EFFECT_COLUMNS | texts("verdict") | numbers("adjusted_p") | {"by_seed": pl.List(pl.Float64)}
_ADVICE_COLUMNS = numbers("score", "gain", "low", "high", "over_hidden", "over_shrunk", "partial_spearman")
_OWN_RANKERS = ("model", "context_hidden")  # the others do not depend on the arm


def _row(compared: Compared) -> dict[str, Any]:
    contrast, measure, part, effect = compared
    about = {"snapshot": contrast.snapshot, "kind": contrast.kind, "contrast": contrast.name, "measure": measure}
    return about | ({"by": part.by, "part": part.label} if part else {}) | effect.row


def _pair_scores(replicate: Replicate) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each context and split counted, with its rankers."""
    for advice in replicate.measured(pair_diagnostics(replicate.diagnostics)):
        for context, results in advice["pairs"].items():
            for counted in ("held_out", "training"):
                if top_five := results[counted]["top_five"]:
                    yield context, counted, ranker_frame(top_five, results[counted]["partial_spearman"])


def _replay_scores(replicate: Replicate) -> Iterator[tuple[str, str, pl.DataFrame]]:
    for replay in replicate.measured(replay_score(replicate.diagnostics)):
        if replay["picks"]:
            yield "replay", "held_out", ranker_frame(replay["picks"]["all"])


class AblationResults(PairedArms):
    """An ablation's results, as polars frames.

    `snapshot`, `arm`, `seed` and `measure` say what a row is about. An estimate has these columns: its `value`, the
    `low` and `high` ends of its 95% interval, the parts of that interval's half-width that come from seeds
    (`seed_margin`) and from matches (`match_margin`), and its number of `seeds`.
    """

    def _measured(self, replicate: Replicate) -> list[str]:
        """The study's measures, and every other that was measured along with them."""
        taken, shipped = self.measurements(replicate), ("constant", *SUMMARIES, *STATE_NAMES, *GAINS)
        others = [name for name in shipped if replicate.measure(name).measurement in taken]
        return list(dict.fromkeys([*others, *self.definition.measures]))

    @cached_property
    def scores(self) -> pl.DataFrame:
        """The `value` of every measure for every `run_id`. The measure `constant` is the constant forecast's loss."""
        rows = (
            (self.arms[arm].snapshot, arm, seed, replicate.run.id, measure, blocks.mean)
            for arm, seed, replicate in self.each_replicate()
            for measure in self._measured(replicate)
            if (blocks := replicate.blocks(measure))
        )
        return frame_of(rows, ["snapshot", "arm", "seed", "run_id", "measure", "value"])

    @cached_property
    def means(self) -> dict[tuple[str, str], float]:
        """The mean over seeds, by arm and measure."""
        means = self.scores.group_by("arm", "measure").agg(pl.col("value").mean())
        return {(arm, measure): value for arm, measure, value in means.rows()}

    @cached_property
    def leaderboard(self) -> pl.DataFrame:
        """A row for each arm, with a column for each measure that holds its mean over seeds. The best arm comes first.

        It also has the `constant` forecast's log loss, `training_matches` and `train_seconds`.
        """
        measures, rows = list(dict.fromkeys([*self.definition.measures, "constant"])), []
        for name, arm in self.arms.items():
            seconds = np.mean([run.metrics["train/seconds"] for run in self.runs_of(name)])
            means = [self.means.get((name, measure)) for measure in measures]
            rows.append((arm.snapshot, self.training_matches(name), name, len(self.runs[name]), *means, seconds))
        frame = frame_of(rows, ["snapshot", "training_matches", "arm", "seeds", *measures, "train_seconds"])
        frame = frame.with_columns(pl.col(measures).cast(pl.Float64))
        size = pl.col("training_matches").max().over("snapshot")
        badness = pl.col(self.measure.name) * self.measure.badness
        return frame.sort(size, "snapshot", badness, nulls_last=True, maintain_order=True)

    @property
    def ranking(self) -> list[str]:
        """The arms on the snapshot shown, best first."""
        return self.leaderboard.filter(snapshot=self.snapshot)["arm"].to_list()

    @cached_property
    def standings(self) -> pl.DataFrame:
        """Each arm's `standing` against the leader on the first measure, in the report's words.

        `value` is the arm's own, and `low` and `high` bound its `gap` to the leader, where positive is worse. An open
        comparison would likely be settled by `seeds_needed` seeds and `matches_needed` times today's matches.
        """
        frame = standings(self, self.ranking)
        means = [self.means.get((arm, self.measure.name)) for arm in frame["arm"]]
        return frame.insert_column(2, pl.Series("value", means, pl.Float64))

    @cached_property
    def gains(self) -> pl.DataFrame:
        """An estimate of each arm's lead: over the constant forecast in log loss, and over the rival ranker in advice.

        Any other measure is given as it is.
        """
        rows = []
        for name, arm in self.arms.items():
            gains = [measure for measure in self._measured(self.first(name)) if measure in GAINS]
            for measure in dict.fromkeys([*self.definition.measures, *gains]):
                if lead := self.lead(name, measure):
                    rows.append({"snapshot": arm.snapshot, "arm": name, "measure": measure} | lead.row)
        return frame_of(rows, texts("snapshot", "arm", "measure") | _EFFECT_COLUMNS)

    @cached_property
    def effects(self) -> pl.DataFrame:
        """An estimate for each `contrast` and measure, whose `kind` is a pair, a main effect or an interaction.

        The `verdict` is differs, equivalent or undecided. It and `adjusted_p` are corrected over all the rows.
        `by_seed` lists each seed's difference.
        """
        return frame_of(map(_row, self.planned), texts("snapshot", "kind", "contrast", "measure") | _VERDICT_COLUMNS)

    def _parts(self, arm: str) -> Iterator[tuple[str, Part, Blocks]]:
        for by, measure in product(self.definition.by, self.definition.measures):
            for part, blocks in self.first(arm).blocks_by(measure, by).items():
                yield measure, part, blocks

    @cached_property
    def breakdown(self) -> pl.DataFrame:
        """As `gains`, for each `part` of each breakdown in `by`, with the part's number of `matches`."""
        rows = []
        for name, arm in self.arms.items():
            for measure, part, blocks in self._parts(name):
                where = {"by": part.by, "part": part.label, "matches": round(blocks.sizes.sum())}
                if lead := self.lead(name, measure, part):
                    rows.append({"snapshot": arm.snapshot, "arm": name, "measure": measure} | where | lead.row)
        names = texts("snapshot", "by", "part") | counts("matches") | texts("arm", "measure")
        return frame_of(rows, names | _EFFECT_COLUMNS)

    @cached_property
    def breakdown_effects(self) -> pl.DataFrame:
        """As `effects`, for each `part` of each breakdown in `by`. Verdicts are corrected over these rows alone."""
        family = self.compared(
            (contrast, measure, part)
            for contrast in self.contrasts
            if contrast.weights.keys() <= self.runs.keys()
            for measure, part, _ in self._parts(next(iter(contrast.weights)))
        )
        names = texts("snapshot", "by", "part", "kind", "contrast", "measure")
        return frame_of(map(_row, family), names | _VERDICT_COLUMNS)

    @cached_property
    def worth(self) -> pl.DataFrame:
        """An estimate of each arm's worth at each `pick`, and at `all` for their mean.

        `claim` is the same figure by the arm's own forecasts.
        """
        rows = []
        for name, arm in self.arms.items():
            replicates = self.runs[name].values()
            for pick in PICKS if all(replicate.has_worth for replicate in replicates) else ():
                if lead := self.lead(name, f"worth:pick={pick}"):
                    records = [record for replicate in replicates for record in replicate.measured(WORTH)]
                    claim = np.mean([record["rankers"]["model"][pick]["claim"] for record in records])
                    rows.append({"snapshot": arm.snapshot, "arm": name, "pick": pick, "claim": claim} | lead.row)
        return frame_of(rows, texts("snapshot", "arm", "pick") | _EFFECT_COLUMNS | numbers("claim"))

    def _curves(self, *names: str) -> pl.DataFrame:
        rows = [
            (arm, seed, name, step, value)
            for arm, seed, replicate in self.each_replicate()
            for name in names
            for step, value in self.store.curve(replicate.run.id, CURVES[name])
        ]
        schema = texts("arm") | counts("seed") | texts("curve") | counts("epoch") | numbers("log_loss")
        return frame_of(rows, schema).sort("epoch", maintain_order=True)

    @cached_property
    def curves(self) -> pl.DataFrame:
        """The `log_loss` at each `epoch` of each `curve`: `training`, and on validation `own_mask`, `1v1` and `5v5`."""
        return self._curves(*CURVES)

    @cached_property
    def rises(self) -> pl.DataFrame:
        """Arms whose validation curve, averaged over seeds, ends more than the margin above its lowest point."""
        loss, curve = pl.col("log_loss"), self._curves("own_mask")
        means = curve.group_by("arm", "epoch", maintain_order=True).agg(loss.mean())
        ends = means.group_by("arm", maintain_order=True).agg(
            best_epoch=pl.col("epoch").get(loss.arg_min()),
            last_epoch=pl.col("epoch").last(),
            rise=loss.last() - loss.min(),
        )
        return ends.filter(pl.col("rise") > self.definition.margin)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """For each `state` and tenth of the forecasts: its `matches`, and the `predicted` and `observed` win rates.

        `error` is the whole state's calibration error, and `noise` what chance alone would give.
        """
        rows = (
            (arm, seed, state, *decile, quality["calibration_error"], quality["calibration_noise"])
            for arm, seed, replicate in self.each_replicate()
            for state, quality in replicate.losses.quality.items()
            for decile in zip(quality["bin_matches"], quality["bin_predicted"], quality["bin_observed"], strict=True)
        )
        return frame_of(rows, ["arm", "seed", "state", "matches", "predicted", "observed", "error", "noise"])

    def _has_replay(self, replicate: Replicate) -> bool:
        return replay_score(replicate.diagnostics) in self.measurements(replicate)

    @cached_property
    def needs_stand_in(self) -> bool:
        """Whether the matches are too few for the leader's top-five scores, and the study took no replay score."""
        leader = self.first(self.ranking[0])
        has_pairs = any(results["held_out"]["top_five"] for results in leader.pair_diagnostics["pairs"].values())
        return not has_pairs and not self._has_replay(leader)

    @cached_property
    def advice(self) -> pl.DataFrame:
        """The `score` of every `ranker` in each run's measures of advice.

        The `context` is enemy, teammate or replay, and is `counted` on held-out or training matches. `gain` is the lead
        over the tier list, which `low` and `high` bound for match noise alone. `over_hidden` is the lead over the model
        with the context hidden, and `over_shrunk` that over shrunk pair win rates. `partial_spearman` says whether its
        departures from the tier list are the right ones.
        """
        rows = []
        leads = pl.col("gain", "over_hidden", "over_shrunk").struct["value"].name.keep()
        for arm, seed, replicate in self.each_replicate():
            scores = list(_pair_scores(replicate))
            if self._has_replay(replicate):
                scores += _replay_scores(replicate)
            elif self.needs_stand_in and replicate is self.first(self.ranking[0]):
                # One run only: a replay can cost as much as the rest of the report.
                first_fold = replace(replicate, runs=replicate.runs[:1], eval_sets=replicate.eval_sets[:1])
                with suppress(UserError):  # its model or matches are not here
                    scores += _replay_scores(first_fold)
            for context, counted, rankers in scores:
                about = {"arm": arm, "seed": seed, "context": context, "counted": counted}
                flat = rankers.with_columns(leads, pl.col("gain").struct.field("low", "high"))
                rows += [about | row for row in flat.rows(named=True)]
        return frame_of(rows, texts("arm") | counts("seed") | texts("context", "counted", "ranker") | _ADVICE_COLUMNS)

    @cached_property
    def advice_summary(self) -> pl.DataFrame:
        """As `advice` on held-out matches, averaged over seeds. It adds `score_in_sample` and `gain_in_sample`.

        An interval is left out where it would be a mean of intervals.
        """
        keys = ["context", "arm", "ranker"]
        means = self.advice.group_by(*keys, "counted").agg(
            pl.col(*_ADVICE_COLUMNS).mean(), seeds=pl.col("seed").n_unique(), runs=pl.len()
        )
        in_sample = means.filter(counted="training").select(*keys, score_in_sample="score", gain_in_sample="gain")
        held_out = means.filter(counted="held_out").join(in_sample, keys, "left")
        over_seeds = {(arm, name): ends for arm, name, *ends in self.gains["arm", "measure", "low", "high"].rows()}
        rows = []
        for context in ("enemy", "teammate", "replay"):
            found = {(row["arm"], row["ranker"]): row for row in held_out.filter(context=context).rows(named=True)}
            arms = [arm for arm in self.ranking if (arm, "model") in found]
            rivals = sorted(key for key in found if key[0] in arms[:1] and key[1] not in _OWN_RANKERS)
            for arm, ranker in [*((arm, ranker) for arm in arms for ranker in _OWN_RANKERS), *rivals]:
                row = found[arm, ranker]
                same_for_all_seeds = ranker not in _OWN_RANKERS and not self.definition.folds
                if row["runs"] > 1 and not same_for_all_seeds:
                    ends = over_seeds.get((arm, f"{context}_gain")) if ranker == "model" else None
                    row["low"], row["high"] = ends or (None, None)
                rows.append(row)
        columns = texts(*keys) | counts("seeds") | _ADVICE_COLUMNS | numbers("score_in_sample", "gain_in_sample")
        return frame_of(rows, columns)
