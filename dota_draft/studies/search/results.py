"""A search's results as polars frames. Every value in them was chosen on validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import stats

from dota_draft.caller import silenced
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.evaluation.tables import held_out_words
from dota_draft.store.record import RunRecord
from dota_draft.studies.definition import Range, Scalar
from dota_draft.studies.record import SearchRecord
from dota_draft.words import command, key_of, value_of

Space = Mapping[str, Range | list[Scalar]]
Params = Sequence[Mapping[str, Scalar]]  # of each trial

ALPHA = 0.05  # the chance that any key with no effect stands out; benchmarks/importance.py checks it under TPE
MIN_COMPLETE = 4  # for importance


@dataclass(frozen=True)
class Evidence:
    """Whether a setting matters, beyond what chance gives one that has no effect."""

    explained: float  # share of the variation in the trials' ranks, after the keys that stood out before it
    chance: float  # the share that a key with no effect would seldom pass

    @property
    def stands_out(self) -> bool:
        return self.explained > self.chance


def _terms(values: Range | list[Scalar], drawn: list[Scalar]) -> np.ndarray:
    """(trials, terms): a level for each choice, or a parabola over a range, since the best value is often inside it."""
    if isinstance(values, list):
        return np.eye(len(values))[[values.index(value) for value in drawn]]
    places = stats.rankdata(drawn) / len(drawn)
    return np.column_stack([places, places**2])


def _fit(terms: np.ndarray, ranks: np.ndarray) -> tuple[float, int]:
    """The squared error that is left, and the degrees of freedom used."""
    weights, _, freedom, _ = np.linalg.lstsq(terms, ranks)
    return float(np.square(ranks - terms @ weights).sum()), int(freedom)


def _added(known: np.ndarray, terms: np.ndarray, ranks: np.ndarray, alpha: float) -> Evidence:
    """An F test of `terms` beside those `known`, on the scale of the share explained."""
    before, used = _fit(known, ranks)
    after, with_terms = _fit(np.hstack([known, terms]), ranks)
    if with_terms in (used, len(ranks)) or before < 1e-9:
        return Evidence(0.0, 1.0)
    chance = stats.beta.isf(alpha, (with_terms - used) / 2, (len(ranks) - with_terms) / 2)
    return Evidence(1 - after / before, float(chance))


def weigh_keys(space: Space, params: Params, badness: np.ndarray) -> dict[str, Evidence]:
    """Keys are taken one at a time, the clearest first, while any stands out. A pruned trial's `badness` is inf."""
    ranks, known = stats.rankdata(badness), np.ones((len(params), 1))
    waiting = {key: _terms(values, [trial[key] for trial in params]) for key, values in space.items()}
    found: dict[str, Evidence] = {}
    while waiting:
        tested = {key: _added(known, terms, ranks, ALPHA / len(space)) for key, terms in waiting.items()}
        ordered = dict(sorted(tested.items(), key=lambda item: item[1].chance - item[1].explained))
        clearest = next(iter(ordered))
        if not tested[clearest].stands_out:
            return found | ordered
        found[clearest] = tested[clearest]
        known = np.hstack([known, waiting.pop(clearest)])
    return found


def ped_anova(space: Space, params: Params, badness: np.ndarray) -> dict[str, float]:
    """Optuna's shares: how far each key's values among the best quarter of trials depart from those of all."""
    import optuna  # an ablation's report needs no Optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    with silenced("optuna"):
        study = optuna.create_study()
    distributions: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(of) if isinstance(of, list) else FloatDistribution(of.low, of.high, of.log)
        for key, of in space.items()
    }
    complete = np.isfinite(badness)
    for drawn, value in zip(params, np.where(complete, badness, badness[complete].max() + 1), strict=True):
        study.add_trial(optuna.trial.create_trial(params=dict(drawn), distributions=distributions, value=value))
    quantile = min(0.25, complete.mean() / 2)  # so that the best never include a pruned trial
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=quantile)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


@dataclass
class SearchResults:
    """A search's results, as polars frames. They were chosen on validation, so the best is optimistic."""

    record: SearchRecord
    parent_id: str
    finished: bool
    recipe: str | None = None  # the winner's, under a name that no later search takes
    imported: bool = False
    confirmation: RunRecord | None = None  # the parent run of its latest `confirm`
    trained_on: str = ""  # the trials' snapshot, as `RunRecord.trained_on` gives it

    def __post_init__(self) -> None:
        self.definition, self.winner = self.record.definition, self.record.winner
        self.measure = self.record.objective
        self.measures = [self.measure]
        self.changes: list[str] = []  # a search is reported only as it ran
        self.split = "val"

    def report_command(self) -> str:
        return command("report", [self.parent_id[:8]])

    def held_out_matches(self) -> int | None:
        return self.record.held_out_matches

    @property
    def source(self) -> str:
        """The matches that judge the trials, in words."""
        settings = {key_of(word): value_of(word) for word in self.record.overrides}
        part = "one fold" if "folds" in settings else settings.get("eval_split", "val")
        source = held_out_words(self.held_out_matches(), part, next(iter(self.record.snapshots.values())))
        if "eval_snapshot" in settings:
            return f"{source}, after training on {self.trained_on or settings['snapshot']}"
        return source

    @cached_property
    def trials(self) -> pl.DataFrame:
        """A row for each trial, with its `number`, `run_id` and `seconds`, and a column for each searched key.

        Its `state` is complete, pruned or failed, with the `reason`. Only a complete trial has a `value`. `random` says
        whether it was drawn before TPE took over.
        """
        trials = self.record.trials
        types = counts("number") | texts("state") | {"random": pl.Boolean} | numbers("value", "seconds")
        types |= texts("run_id", "reason")
        searched = [pl.Series(key, [t.params[key] for t in trials], strict=False) for key in self.definition.space]
        return frame_of(map(vars, trials), types).with_columns(searched)

    @cached_property
    def importance(self) -> pl.DataFrame:
        """A row for each searched `key`, the clearest first. Pruned trials count as the worst.

        A key `stands_out` if the share of the trials' ranking that it has `explained` is above what `chance` could
        reach. `importance` is Optuna's PED-ANOVA share, which has no chance level.
        """
        judged, rows = [trial for trial in self.record.trials if trial.state != "failed"], []
        badness = np.array([np.inf if each.value is None else self.measure.badness * each.value for each in judged])
        if np.isfinite(badness).sum() >= MIN_COMPLETE:
            trials = self.definition.space, [trial.params for trial in judged], badness
            shares = ped_anova(*trials)
            for key, evidence in weigh_keys(*trials).items():
                rows.append((key, shares.get(key, 0.0), evidence.explained, evidence.chance, evidence.stands_out))
        return frame_of(rows, texts("key") | numbers("importance", "explained", "chance") | {"stands_out": pl.Boolean})
