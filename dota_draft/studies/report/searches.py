"""A search's report: its answer, its table and its sections."""

import shlex
from collections import Counter
from collections.abc import Iterator

import polars as pl

from dota_draft.evaluation.frames import TextTable
from dota_draft.studies.record import Trial
from dota_draft.studies.report.cautions import IMPORTED
from dota_draft.studies.report.parts import Section, Summary
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.wording import amount, assumed_direction, meaning, names, quoted, subject
from dota_draft.words import as_words, key_of, listed

AMPLE_TRIALS = 30  # with fewer, even a strong effect is often missed
_TERMS = (
    "A trial trains the arm once with drawn settings. The first are drawn at random, and then Optuna's TPE draws near "
    "the best so far. A trial is pruned, or stopped early, if it collapses or falls behind the median trial."
)


def _arm(search: SearchResults) -> str:
    if search.record.arm:
        return quoted(search.record.arm)
    named = [word for word in search.record.overrides if key_of(word) in ("recipe", "arch", "mask")]
    return quoted(" ".join(named)) if named else "the default arm"


def _winner(search: SearchResults, winner: Trial) -> str:
    measure, settings = search.measure, " ".join(as_words(winner.params))
    sentence = (
        f"Trial {winner.number} is the best for {_arm(search)}, with {quoted(settings)}. "
        f"Its {measure.label} ({meaning(measure)}) is {measure.number(winner.value)}"
    )
    others = [trial.value for trial in search.record.trials if trial.value is not None and trial is not winner]
    if not others or winner.value is None:
        return f"{sentence}."
    gap = min(abs(value - winner.value) for value in others)
    return f"{sentence}, and the next trial is {amount(gap, measure)} behind."


def _importance(search: SearchResults) -> str:
    keys, trials = search.importance, len(search.record.trials)
    if not len(keys):
        return "Too few trials are complete to say which settings matter."
    clear, unclear = (keys.filter(stands_out=stands_out)["key"].to_list() for stands_out in (True, False))
    few = f" {trials} trials are too few to rule an effect out." if trials < AMPLE_TRIALS else ""
    if not clear:
        return f"No setting stands out from chance.{few}"
    sentence = f"{subject(clear)} shown to matter."
    return f"{sentence} The effect of {names(unclear)} could be chance.{few}" if unclear else sentence


def _tally(search: SearchResults) -> str:
    trials = search.record.trials
    states = [f"{count} {state}" for state, count in sorted(Counter(trial.state for trial in trials).items())]
    minutes, random = sum(trial.seconds for trial in trials) / 60, sum(trial.random for trial in trials)
    return (
        f"{len(trials)} trials took {minutes:.1f} minutes: {listed(states or ['none finished'])}. "
        f"{random} were random start-up trials, and TPE chose {len(trials) - random}."
    )


def search_summary(search: SearchResults) -> Summary:
    answer = [_importance(search), _tally(search)]
    if search.winner:
        answer.insert(0, _winner(search, search.winner))
    if search.recipe:
        answer.append(f"Confirm it against the untuned arm on fresh seeds: `dota-draft confirm {search.parent_id[:8]}`")
        answer.append(f"Train the winner with: `dota-draft train recipe={search.recipe}`")
    cautions = [
        "The winner was CHOSEN ON VALIDATION from one seed a trial, so its score there is optimistic and is no verdict "
        "on the recipe. Judge it once on the test split."
    ]
    if search.winner and search.measure.higher_is_better is None:
        cautions.append(assumed_direction(search.measure))
    if search.imported:
        cautions.append(IMPORTED)
    if not search.finished:
        repeat = "" if search.imported else f" Repeat: `{search.record.command}`"
        cautions.append(f"The search has not finished.{repeat}")
    return Summary(answer, cautions, _TERMS)


def trial_tables(search: SearchResults) -> Iterator[TextTable]:
    measure, keys, winner = search.measure, search.definition.space, search.winner.number if search.winner else -1
    trials = search.trials.with_columns(
        trial=pl.col("number").cast(pl.String),
        state=pl.when(number=winner).then(pl.lit("★ winner")).otherwise("state"),
        drawn_by=pl.when("random").then(pl.lit("random")).otherwise(pl.lit("TPE")),
        run=pl.col("run_id").str.head(8),
    )
    yield TextTable(
        f"Trials: {measure.label} ({measure.direction}), CHOSEN ON VALIDATION",
        trials.select("trial", "state", "drawn_by", "run", "value", pl.col(*keys).cast(pl.String), "seconds"),
        number_format=measure.number_format,
        formats={"seconds": ".0f"},
        headings={"value": measure.name} | {key: key for key in keys},
    )
    if len(stopped := trials.select("trial", "state", "reason").drop_nulls("reason")):
        yield TextTable("Why trials stopped", stopped)


def search_sections(search: SearchResults) -> Iterator[Section]:
    """The first holds only the figure that stands beside the answer."""
    from dota_draft.studies import search_figures as figures  # matplotlib is slow to import

    yield Section("", [], {"history": figures.history(search)} if search.record.trials else {})
    if search.record.trials:
        drawn = {"importance": figures.importance(search)} if len(search.importance) else {}
        note = (
            "A bar is the share of the trials' ranking that a setting explains, of what the clearer settings leave. "
            "In 19 searches of 20, no setting without an effect passes its line. This holds only within the ranges "
            "searched, and pruned trials rank last."
        )
        notes = [note if drawn else _importance(search)]
        yield Section("Which settings matter", notes, drawn | {"slices": figures.slices(search)})
    note = f"Every trial has: `{shlex.join(search.record.overrides)}`"
    yield Section("Trials", [note], tables=list(trial_tables(search)))
