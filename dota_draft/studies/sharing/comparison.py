"""How far a rerun's numbers lie from those of the study that was imported."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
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
    """An imported study, trained again here."""

    study: Results  # the new results
    original: Results  # the imported ones
    # a row for each `arm` (or trial) and `measure`, over the seeds that both have: the means `theirs` and `here`, their
    # `difference`, and the `largest` in one seed
    differences: pl.DataFrame
    findings: list[str]  # how far the two agree, in sentences

    @property
    def table(self) -> TextTable:
        formats, headings = {"difference": "+.1e", "largest": ".1e"}, {"largest": "Largest in one seed"}
        return TextTable("Here, against the sender's file", self.differences, ".5f", formats, headings)


def _scores(study: Results) -> pl.DataFrame:
    """The scores by arm or trial. Two trials count as the same only if they drew the same settings."""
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
        yield "Every number that both studies have is the same."
        return
    for measure in study.measures:
        if gaps := differences.filter(measure=measure.name)["largest"].to_list():
            yield f"In {measure.label}, a run differs from the sender's by at most {amount(max(gaps), measure)}."


def _verdicts(study: AblationResults) -> dict[Hashable, str]:
    """By contrast and measure. A comparison with one seed has no verdict."""
    return {
        (frozenset(contrast.weights.items()), measure): effect.verdict
        for contrast, measure, _, effect in study.planned
        if None not in effect.interval
    }


def _conclusions(original: Results, study: Results, differences: pl.DataFrame) -> Iterator[str]:
    if isinstance(original, AblationResults) and isinstance(study, AblationResults):
        theirs, ours = _verdicts(original), _verdicts(study)
        if both := theirs.keys() & ours.keys():
            yield f"{len(theirs.items() & ours.items())} of the {len(both)} verdicts that both have are the same."
        if original.ranking[0] != study.ranking[0]:
            yield f"Here {quoted(study.ranking[0])} leads, but for the sender {quoted(original.ranking[0])} did."
    elif isinstance(original, SearchResults) and isinstance(study, SearchResults) and original.winner and study.winner:
        yield f"{len(differences)} of its {len(_scores(original))} complete trials were drawn and completed here too."
        yield f"The winner has {'the same' if original.winner.params == study.winner.params else 'other'} settings."


def _runs_of(study: Results) -> list[RunRecord]:
    store = open_store()
    return list(store.runs_by_id(members(store, store.run(str(study.parent_id)))).values())


def _columns(theirs: list[RunRecord], ours: list[RunRecord]) -> Iterator[str]:
    """Equal hashes vouch for the matches, but not for further columns, such as an input."""
    there, here = ({each for run in runs for each in run.column_digests.items()} for runs in (theirs, ours))
    names_there, names_here = dict(there).keys(), dict(here).keys()
    if changed := {name for name, _ in here - there} & names_there:
        yield f"These columns hold other values here than in the sender's snapshot: {listed(sorted(changed))}."
    if unchecked := names_here ^ names_there:
        yield f"Only one side recorded a digest of these columns, so they may differ: {listed(sorted(unchecked))}."


def _measuring_code(runs: list[RunRecord]) -> dict[str, set[str]]:
    """The versions of the code that answered each question. What follows an underscore covers the columns it read."""
    versions = defaultdict(set)
    for run in runs:
        for question, version in run.measurements:
            versions[question].add(version.partition("_")[0])
    return versions


def _code(theirs: list[RunRecord], ours: list[RunRecord]) -> Iterator[str]:
    if {run.trainer_version for run in theirs} != {run.trainer_version for run in ours}:
        yield "The sender's training code differs from yours."
    there, here = _measuring_code(theirs), _measuring_code(ours)
    both = there.keys() & here.keys()
    if not both or any(there[question].isdisjoint(here[question]) for question in both):
        yield "The sender's measuring code differs from yours."


def _libraries(theirs: RunRecord, ours: RunRecord) -> Iterator[str]:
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
    theirs, ours = _runs_of(original), _runs_of(study)
    findings += [*_columns(theirs, ours), *_code(theirs, ours), *_libraries(theirs[0], ours[0])]
    return Rerun(study, original, differences, findings)
