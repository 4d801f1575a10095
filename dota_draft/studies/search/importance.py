"""Which settings a search's trials show to matter, beyond what chance gives a setting that has no effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from scipy import stats

from dota_draft.caller import silenced
from dota_draft.studies.definition import Range, Scalar

Space = Mapping[str, Range | list[Scalar]]
Params = Sequence[Mapping[str, Scalar]]  # of each trial

ALPHA = 0.05  # the chance that any key with no effect stands out; benchmarks/importance.py checks it under TPE


@dataclass(frozen=True)
class Evidence:
    explained: float  # share of the variation in the trials' ranking, of what the keys that stand out before it leave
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
