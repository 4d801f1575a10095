"""What a study found, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from dota_draft.evaluation.measures import find_measure
from dota_draft.studies.contrasts import INTERACTION, MAIN_EFFECT, PAIR, Contrast
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, UNDECIDED
from dota_draft.studies.trials import SearchResults
from dota_draft.studies.winner import best_trial
from dota_draft.words import as_words

MAX_SENTENCES = 12  # about contrasts; the tables hold them all
_LISTED = 8


def _listed(items: list[str], separator: str = ", ") -> str:
    return separator.join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")


def _difference(row: dict[str, Any], sign: int) -> str:
    measure, signed, sizes = row["measure"], row["kind"] == INTERACTION, [row["value"], row["low"], row["high"]]
    way = "moves" if signed else "worse" if sign * row["value"] * find_measure(measure).badness > 0 else "better"
    sizes = sizes if signed else [abs(sizes[0]), *sorted(map(abs, sizes[1:]))]
    size, low, high = (find_measure(measure).number(size, signed) for size in sizes)
    label, unit = find_measure(measure).label, find_measure(measure).unit
    return f"{label} {'' if signed else 'is '}{way} by {size} {unit} ({low} to {high})"


def _sentence(study: AblationResults, contrast: Contrast, leader: str) -> str | None:
    rows = study.effects.filter(snapshot=contrast.snapshot, contrast=contrast.name).rows(named=True)
    if all(row["verdict"] == UNDECIDED for row in rows):
        return None
    sign = int(contrast.weights[leader]) if contrast.kind == PAIR else 1
    clauses = [_difference(row, sign) for row in rows if row["verdict"] == DIFFERS]
    for verdict in (EQUIVALENT, UNDECIDED):
        if names := [find_measure(row["measure"]).label for row in rows if row["verdict"] == verdict]:
            listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            clauses.append(f"{listed} {'are' if len(names) > 1 else 'is'} {verdict}")
    if contrast.kind == PAIR:
        subject = f"For {leader} against {next(arm for arm in contrast.weights if arm != leader)}"
    elif contrast.kind == MAIN_EFFECT:
        subject = f"For {contrast.name.replace(' − ', ' against ')}, averaged over the grid"
    else:
        gap, _, step = contrast.name[1:-1].partition(") × (")
        subject = f"For the gap {gap}, with {step.replace(' − ', ' in place of ')}"
    return f"{subject}: {'; '.join(clauses)}."


def _leaders(study: AblationResults) -> Iterator[str]:
    measure, several = study.definition.measures[0], len(study.record.snapshots) > 1
    for row in study.leaderboard.group_by("snapshot", maintain_order=True).first().rows(named=True):
        if row[measure] is not None and find_measure(measure).kind != "other":
            lead = row[measure] if find_measure(measure).kind == "gain" else row["constant"] - row[measure]
            rival = "the baseline tier list" if find_measure(measure).kind == "gain" else "the constant forecast"
            where = f" on {row['snapshot']}" * several
            yield (
                f"The best {find_measure(measure).label}{where} is that of "
                f"{row['arm']}: {find_measure(measure).number(row[measure])}, "
                f"which is {find_measure(measure).number(abs(lead))} "
                f"{find_measure(measure).unit} {'better' if lead > 0 else 'worse'} than {rival}."
            )


def ablation_findings(study: AblationResults) -> list[str]:
    """The leading arm, how it stands against the others, and the grid's effects, on the snapshot that is shown."""
    leader = study.ranking[0]
    here = [contrast for contrast in study.contrasts if contrast.snapshot == study.snapshot]
    headline = [contrast for contrast in here if contrast.kind == PAIR and leader in contrast.weights]
    headline += [contrast for contrast in here if contrast.kind != PAIR]
    sentences = {contrast.name: _sentence(study, contrast, leader) for contrast in headline}
    findings = [*_leaders(study), *[sentence for sentence in sentences.values() if sentence][:MAX_SENTENCES]]
    if undecided := [name for name, sentence in sentences.items() if not sentence]:
        findings.append(f"Undecided on every measure: {_listed(undecided, '; ')}.")
    if counts := Counter(study.effects["verdict"]):
        tally = ", ".join(f"{verdict} {count}" for verdict, count in sorted(counts.items()))
        findings.append(
            f"Verdicts on all {counts.total()} comparisons, corrected for their number: {tally}. Brackets hold 95% "
            f"intervals. Equivalent means shown to be within {study.definition.margin:g} nats, or "
            f"{study.definition.advice_margin:g} points of gain."
        )
    return findings


def ablation_cautions(study: AblationResults) -> list[str]:
    """What limits the findings."""
    cautions, runs = [], study.runs
    if study.missing:
        cells = [f"{cell.arm}, seed {cell.seed} ({cell.error or 'not finished'})" for cell in study.missing]
        total, command = len(study.record.cells), study.record.command
        cautions.append(f"{len(cells)} of {total} cells are missing: {_listed(cells, '; ')}. Repeat: {command}")
    if single := [arm for arm in runs if len(runs[arm]) < 2]:
        cautions.append(f"One seed gives no verdict on a recipe, so there is none on: {_listed(single)}.")
    for measure in study.definition.measures:
        if undefined := study.leaderboard.filter(pl.col(measure).is_null())["arm"].to_list():
            cautions.append(
                f"The {find_measure(measure).label} is undefined for {_listed(undefined)}: "
                f"{_why(study, undefined[0], measure)}"
            )
        elif len({str(study.first(arm).measure(measure).measurement) for arm in runs}) > 1:
            cautions.append(
                f"Arms with different diagnostics.* settings are not compared in {find_measure(measure).label}."
            )
    if rises := [f"{arm} by {rise:.4f} since epoch {best} of {last}" for arm, best, last, rise in study.rises.rows()]:
        cautions.append(f"The validation curve rose before the end, a sign of overfitting: {_listed(rises, '; ')}.")
    worse = {arm: set.intersection(*(set(r.losses.worse_than_constant()) for r in runs[arm].values())) for arm in runs}
    if losing := [f"{arm} at {len(states)}" for arm, states in worse.items() if states]:
        cautions.append(f"Worse than the constant forecast in every seed, of 36 states: {_listed(losing)}.")
    tags = {arm: [run.run.data.tags for run in runs[arm].values()] for arm in runs}
    if len({each.get("trainer_version") for arm in tags.values() for each in arm}) > 1:
        cautions.append("These runs were trained by DIFFERENT CODE, so a gap may be the code's. Train them again.")
    if tuned := [arm for arm in runs if study.arms[arm].tuned or any("chosen_on" in each for each in tags[arm])]:
        cautions.append(f"Settings CHOSEN ON VALIDATION, which flatters them here: {_listed(tuned)}.")
    for source in sorted({each[0]["mask_source"] for each in tags.values()} - {"fixed"}):
        cautions.append(f"A mask here follows {source}.")
    return cautions


def _why(study: AblationResults, arm: str, measure: str) -> str:
    record = study.first(arm).readings(study.first(arm).measure(measure).measurement)[0].record
    if "pairs" in record:
        record = record["pairs"][measure.partition("_")[0]]["held_out"]
    return record.get("undefined") or "there are too few matches."


def search_findings(search: SearchResults) -> list[str]:
    trials, objective, winner = search.record.trials, search.definition.objective, best_trial(search.record)
    states, random = Counter(trial.state for trial in trials), sum(trial.random for trial in trials)
    findings = [
        f"{len(trials)} trials took {sum(trial.seconds for trial in trials) / 60:.1f} minutes: {states['complete']} "
        f"complete, {states['pruned']} pruned, {states['failed']} failed. {random} were random start-up trials, and "
        f"TPE chose {len(trials) - random}."
    ]
    if winner and winner.value is not None:
        settings, drawn = " ".join(as_words(winner.params)), "drawn at random" if winner.random else "chosen by TPE"
        value = find_measure(objective).number(winner.value)
        findings.insert(
            0, f"The best {find_measure(objective).label} is {value}, in trial {winner.number} ({drawn}): {settings}."
        )
    if len(search.importance):
        key, share = search.importance.row(0)
        findings.append(f"The best trials stand out most in {key}, with {share:.0%} of the importance.")
    if search.recipe:
        findings.append(f"Train the winner with: dota-draft train recipe={search.recipe}")
    return findings


def search_cautions(search: SearchResults) -> list[str]:
    cautions = [
        "The winner was CHOSEN ON VALIDATION from one seed a trial, so its score there is optimistic and is no verdict "
        "on the recipe. Judge it once on the test split."
    ]
    return cautions + [f"The search has not finished. Repeat: {search.record.command}"] * (not search.finished)
