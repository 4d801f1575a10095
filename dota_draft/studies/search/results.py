"""A search's results as polars frames. Every value in them was chosen on validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.evaluation.tables import held_out_words
from dota_draft.studies.record import SearchRecord
from dota_draft.words import command, key_of, value_of

MIN_COMPLETE = 4  # for importance


@dataclass
class SearchResults:
    record: SearchRecord
    parent_id: str
    finished: bool
    recipe: str | None = None  # the winner's, under a name that no later search takes
    imported: bool = False

    def __post_init__(self) -> None:
        self.definition, self.winner = self.record.definition, self.record.winner
        self.measure = self.record.objective
        self.measures = [self.measure]
        self.changes: list[str] = []  # a search is reported only as it ran

    def report_command(self) -> str:
        return command("report", [self.parent_id[:8]])

    def held_out_matches(self) -> int | None:
        return self.record.held_out_matches

    @property
    def source(self) -> str:
        """The matches that judge the trials, in words."""
        settings = {key_of(word): value_of(word) for word in self.record.overrides}
        in_folds = "folds" in settings and "eval_snapshot" not in settings
        part = "one fold" if in_folds else settings.get("eval_split", "val")
        source = held_out_words(self.held_out_matches(), part, next(iter(self.record.snapshots.values())))
        return f"{source}, after training on {settings['snapshot']}" if "eval_snapshot" in settings else source

    @cached_property
    def trials(self) -> pl.DataFrame:
        """A row a trial, with a column for each searched key. `value` is null unless the trial is complete."""
        trials = self.record.trials
        types = counts("number") | texts("state") | {"random": pl.Boolean} | numbers("value", "seconds")
        types |= texts("run_id", "reason")
        searched = [pl.Series(key, [t.params[key] for t in trials], strict=False) for key in self.definition.space]
        frame = pl.DataFrame({name: [getattr(trial, name) for trial in trials] for name in types}, types)
        return frame.with_columns(searched)

    @cached_property
    def importance(self) -> pl.DataFrame:
        """A row a key, the clearest first. Pruned trials rank last: leaving them out would hide what pruned them."""
        from dota_draft.studies.search.importance import ped_anova, weigh_keys  # an ablation's report needs no Optuna

        judged, rows = [trial for trial in self.record.trials if trial.state != "failed"], []
        badness = np.array([np.inf if each.value is None else self.measure.badness * each.value for each in judged])
        if np.isfinite(badness).sum() >= MIN_COMPLETE:
            trials = self.definition.space, [trial.params for trial in judged], badness
            shares = ped_anova(*trials)
            for key, evidence in weigh_keys(*trials).items():
                rows.append((key, shares.get(key, 0.0), evidence.explained, evidence.chance, evidence.stands_out))
        return frame_of(rows, texts("key") | numbers("importance", "explained", "chance") | {"stands_out": pl.Boolean})
