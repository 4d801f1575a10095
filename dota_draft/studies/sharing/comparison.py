"""How far a rerun's numbers lie from those of the study that was imported."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dota_draft.evaluation.frames import TextTable
from dota_draft.store.client import open_store
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import members
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.report.contents import Results
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.wording import amount, quoted
from dota_draft.words import as_words, listed

_SAME = 1e-9  # sums that are added in another order differ by less


@dataclass(frozen=True)
class Rerun:
    study: Results
    original: Results
    differences: pl.DataFrame  # a row for each arm or trial and each measure, over the seeds that both have
    findings: list[str]

    @property
    def table(self) -> TextTable:
        formats, headings = {"difference": "+.1e", "largest": ".1e"}, {"largest": "Largest in one seed"}
        return TextTable("Here, against the sender's file", self.differences, ".5f", formats, headings)


def _scores(study: Results) -> pl.DataFrame:
    """A trial stands for an arm, and is the same only if it drew the same settings."""
    if isinstance(study, AblationResults):
        return study.scores.filter(pl.col("measure").is_in(study.definition.measures))[
            "arm", "measure", "seed", "value"
        ]
    names = [f"trial {trial.number}: {' '.join(as_words(trial.params))}" for trial in study.record.trials]
    arms = pl.Series(names, dtype=pl.String)
    return study.trials.select("value", arm=arms, measure=pl.lit(study.measure.name), seed=0).drop_nulls()


def _differences(original: Results, study: Results) -> pl.DataFrame:
    both = _scores(original).join(_scores(study), ["arm", "measure", "seed"], maintain_order="left")
    theirs, here = pl.col("value"), pl.col("value_right")
    return both.group_by("arm", "measure", maintain_order=True).agg(
        theirs=theirs.mean(), here=here.mean(), difference=(here - theirs).mean(), largest=(here - theirs).abs().max()
    )


def _sizes(study: Results, differences: pl.DataFrame) -> Iterator[str]:
    if len(differences) and max(differences["largest"]) < _SAME:
        yield "Every number that both have is the same."
        return
    for measure in study.measures:
        if gaps := differences.filter(measure=measure.name)["largest"].to_list():
            yield f"In {measure.label}, a run differs from the sender's by at most {amount(max(gaps), measure)}."


def _conclusions(original: Results, study: Results, differences: pl.DataFrame) -> Iterator[str]:
    if isinstance(original, AblationResults) and isinstance(study, AblationResults):
        theirs, ours = (
            {(frozenset(each.weights.items()), measure): effect.verdict for each, measure, _, effect in results.planned}
            for results in (original, study)
        )
        yield f"{len(theirs.items() & ours.items())} of its {len(theirs)} verdicts are the same."
        if original.ranking[0] != study.ranking[0]:
            yield f"Here {quoted(study.ranking[0])} leads, and there {quoted(original.ranking[0])}."
    elif isinstance(original, SearchResults) and isinstance(study, SearchResults) and original.winner and study.winner:
        yield f"{len(differences)} of its {len(_scores(original))} complete trials were drawn and completed here too."
        yield f"The winner has {'the same' if original.winner.params == study.winner.params else 'other'} settings."


def _a_run_of(study: Results) -> RunRecord:
    store = open_store()
    return next(iter(store.runs_by_id(members(store, store.run(str(study.parent_id)))).values()))


def _circumstances(theirs: RunRecord, ours: RunRecord) -> Iterator[str]:
    """What may account for a difference."""
    if theirs.trainer_version != ours.trainer_version:
        yield "The sender's training code was not today's."
    if theirs.measurements.keys().isdisjoint(ours.measurements):
        yield "The sender's measuring code was not today's."
    here = ours.versions | {"device": ours.device}
    there = theirs.versions | {"device": theirs.device}
    changed = [f"{name} {text} there, {here.get(name)} here" for name, text in there.items() if text != here.get(name)]
    if not theirs.versions:
        yield "The file records no library versions."
    elif changed:
        yield f"These differ: {listed(changed, most=12, separator='; ')}."
    else:
        yield "The libraries and the device are the same."


def compare(original: Results, study: Results) -> Rerun:
    differences = _differences(original, study)
    findings = [*_sizes(study, differences), *_conclusions(original, study, differences)]
    return Rerun(study, original, differences, [*findings, *_circumstances(_a_run_of(original), _a_run_of(study))])
