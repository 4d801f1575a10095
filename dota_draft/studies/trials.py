"""A search's results as polars frames. Every value in them was chosen on validation."""

from dataclasses import dataclass
from functools import cached_property

import optuna
import polars as pl
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from dota_draft.caller import silenced
from dota_draft.evaluation.measures import find_measure
from dota_draft.studies.record import SearchRecord

MIN_FOR_IMPORTANCE = 4


@dataclass
class SearchResults:
    record: SearchRecord
    parent_id: str | None
    finished: bool
    recipe: str | None = None  # the winner's, under a name that no later search takes
    changes: tuple[str, ...] = ()  # a search is reported only as it ran

    def __post_init__(self) -> None:
        self.definition = self.record.definition

    @cached_property
    def trials(self) -> pl.DataFrame:
        """A row a trial, with a column for each searched key. `value` is null unless the trial is complete."""
        trials = self.record.trials
        types = {"number": pl.Int64, "state": pl.String, "random": pl.Boolean, "value": pl.Float64}
        types |= {"seconds": pl.Float64, "run_id": pl.String, "reason": pl.String}
        searched = [pl.Series(key, [t.params[key] for t in trials], strict=False) for key in self.definition.space]
        frame = pl.DataFrame({name: [getattr(trial, name) for trial in trials] for name in types}, types)
        return frame.with_columns(searched)

    @cached_property
    def importance(self) -> pl.DataFrame:
        """PED-ANOVA shares: how far each key's values among the best quarter of trials depart from those of all.

        Pruned trials rank last. Leaving them out would hide the keys that got them pruned.
        """
        sign, judged = (
            find_measure(self.definition.objective).badness,
            [t for t in self.record.trials if t.state != "failed"],
        )
        values, shares = [sign * trial.value for trial in judged if trial.value is not None], {}
        if len(values) >= MIN_FOR_IMPORTANCE:
            with silenced("optuna"):
                study = optuna.create_study()
            space: dict[str, BaseDistribution] = {
                key: CategoricalDistribution(of) if isinstance(of, list) else FloatDistribution(of.low, of.high, of.log)
                for key, of in self.definition.space.items()
            }
            for trial in judged:
                value = max(values) + 1 if trial.value is None else sign * trial.value
                study.add_trial(optuna.trial.create_trial(params=trial.params, distributions=space, value=value))
            quantile = min(0.25, len(values) / len(judged) / 2)  # so that the best never include a pruned trial
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=quantile)
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
        return pl.DataFrame(list(shares.items()), {"key": pl.String, "importance": pl.Float64}, orient="row")
