"""The sections of an ablation's page. The first holds only the figure that stands beside the answer."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from dota_draft.draft.heroes import hero_name
from dota_draft.evaluation.figures import coverage_figure
from dota_draft.evaluation.measures import STATE_NAMES
from dota_draft.studies import figures
from dota_draft.studies.ablation.advice_frames import needs_stand_in
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.windows import window_lines
from dota_draft.studies.figures.style import MAX_ARMS, MAX_CONTRASTS
from dota_draft.studies.report import tables
from dota_draft.studies.report.cautions import usable_reason
from dota_draft.studies.report.parts import Section
from dota_draft.studies.statistics import DIFFERS
from dota_draft.studies.wording import BREAKDOWN_WORDS, quoted
from dota_draft.words import listed


def _first_fold(study: AblationResults) -> list[str]:
    return ["This section shows the first fold only."] if study.definition.folds else []


def _arms(study: AblationResults) -> Section:
    notes, drawn = [], {}
    if len(study.record.snapshots) > 1:
        other = study.report_command(f"snapshot={min(study.record.snapshots.keys() - {study.snapshot})}")
        notes.append(f"The standings and later sections are of {study.snapshot}. For another: `{other}`")
        drawn["scaling"] = figures.scaling(study)
    if len(study.ranking) > MAX_ARMS:
        notes.append(f"Figures show the best {MAX_ARMS} arms and the first {MAX_CONTRASTS} contrasts.")
    if study.definition.folds:
        notes.append(
            f"Each seed trains {study.definition.folds} times, and each time another part of the matches outside the "
            "test split judges it. The margin for matches is widened to cover the luck of the training sample too."
        )
    return Section("Arms", notes, drawn, list(tables.arm_tables(study)))


def _training_matches(study: AblationResults) -> Iterator[Section]:
    if any(len(arms) > 1 for arms in window_lines(study).values()):
        note = (
            "These arms trained on different matches and are judged on the same ones, so their gaps are paired. "
            "Each has its own constant forecast, from its own training matches."
        )
        yield Section("Training matches", [note], {"learning_curve": figures.learning_curve(study)})


def _breakdown(study: AblationResults, by: str) -> Section:
    title, here = f"By {BREAKDOWN_WORDS[by]}", {"snapshot": study.snapshot, "by": by}
    if not len(parts := study.breakdown.filter(**here, arm=study.ranking[0])):
        return Section(title, [f"Too few of the held-out matches record their {BREAKDOWN_WORDS[by]}."])
    verdicts = study.breakdown_effects.filter(**here)["verdict"].to_list()
    notes = [
        f"Of {len(verdicts)} differences between arms within a part, {verdicts.count(DIFFERS)} are shown to be real. "
        "The verdicts of all breakdowns are corrected together, apart from the study's main ones."
    ]
    if by == "length":
        notes.append("Length is an outcome of the game, so this describes the forecasts and cannot guide a draft.")
    drawn = {}
    for index, measure in enumerate(parts["measure"].unique(maintain_order=True), 1):
        drawn[f"by_{by}" if index == 1 else f"by_{by}_{index}"] = figures.breakdown(study, by, measure)
    return Section(title, notes, drawn, list(tables.breakdown_tables(study, by)))


def _losing_states(study: AblationResults) -> Iterator[str]:
    counts = []
    for arm in study.ranking:
        seeds = study.scores.filter(arm=arm).pivot("measure", index="seed", values="value")
        worse = seeds.select(STATE_NAMES).to_numpy() > seeds.select("constant").to_numpy()
        if count := int(np.all(worse, axis=0).sum()):
            counts.append(f"{quoted(arm)} at {count}")
    if counts:
        yield f"Worse than the constant in every seed, by however little, of the 36 states: {listed(counts, MAX_ARMS)}."


def _states(study: AblationResults) -> Section:
    note = (
        "A state such as 3v2 has three Radiant and two Dire heroes visible. Every arm is scored on the same matches "
        "with the same heroes hidden. The constant forecast sees none, and always gives Radiant's usual share of wins."
    )
    drawn = {"ladder": figures.ladder(study), "state_maps": figures.state_maps(study)}
    return Section("Log loss by state", [note, *_losing_states(study)], drawn)


def _effects(study: AblationResults) -> Section:
    if not len(study.effects):
        return Section("Effects", ["No two arms can be paired."])
    tally = listed([f"{verdict} ({count})" for verdict, count in sorted(Counter(study.effects["verdict"]).items())])
    notes = [
        "A difference is the first arm minus the second, paired by match and by seed. A main effect compares two "
        "levels of a factor, averaged over the grid, and an interaction is how that gap changes with another factor.",
        f"Verdicts: {tally}. They hold false discoveries to 5% over all of these tables, so an interval can exclude "
        f"zero and still be undecided. Equivalent means shown to be within {study.definition.advice_margin:g} points "
        f"for a gain, and within {study.definition.margin:g} for any other measure.",
    ]
    drawn = {"effects": figures.effects(study)} if study.snapshot in study.effects["snapshot"] else {}
    return Section("Effects", notes, drawn, list(tables.effect_tables(study)))


def _advice(study: AblationResults) -> Section:
    leader = study.ranking[0]
    notes = [
        "Associations in other people's games, not the effect of following advice. Gains are percentage points over "
        "the baseline tier list, counted on the held-out matches and averaged over seeds. A gain that survives with "
        "the context hidden comes from a better tier list, not from matchups."
    ]
    if needs_stand_in(study, leader) and "replay" in study.advice["context"]:
        notes.append(
            "These matches are too few for the top-five scores, so the replay score stands in: did teams do better "
            "when a ranker preferred their actual pick to a sampled alternative? It is shown for the leader's first "
            "run, with intervals for match noise alone."
        )
        if study.can_measure:
            notes.append(f"For every run, with verdicts: `{study.report_command('measures=replay_gain')}`")
    for context, results in study.advice_record(leader)["pairs"].items():
        if reason := results["held_out"]["undefined"]:
            notes.append(f"{tables.SCORES[context]} is undefined, because {usable_reason(study, reason)}")
    return Section("Advice", notes, tables=list(tables.advice_tables(study)))


def ablation_sections(study: AblationResults) -> Iterator[Section]:
    yield Section("", [], {"arms": figures.arms(study)})
    yield _arms(study)
    yield from _training_matches(study)
    yield from (_breakdown(study, by) for by in study.definition.by)
    yield _states(study)
    yield _effects(study)
    note = "The held-out sample is small and fixed, so its level differs from the final scores."
    yield Section("During training", [note, *_first_fold(study)], {"curves": figures.curves(study)})
    notes = ["The error is the mean gap between predicted and observed win rates, over deciles of the prediction."]
    drawn = {"calibration": figures.calibration(study)}
    yield Section("Calibration", notes + _first_fold(study), drawn, [tables.calibration_table(study)])
    yield _advice(study)
    arm = study.view.arm or study.ranking[0]
    enemy = hero_name(study.view.enemy or study.advice_record(arm)["commonest_enemy"])
    note = (
        "The heroes that an arm's first seed moves furthest from the tier list once it sees one enemy. "
        f"For another enemy or arm, change them in: `{study.report_command(f'movers={enemy}', f'arm={arm}')}`"
    )
    drawn = {"movers": figures.movers(study, study.view.enemy, study.view.arm)}
    yield Section("Movers", [note, *_first_fold(study)], drawn)
    note = "Which states real drafts reach, and how each mask divides its training among the states."
    yield Section("State coverage", [note], {"coverage": coverage_figure(study.advice_record(study.ranking[0]))})
    yield Section("Runs", [], tables=[tables.runs_table(study)])
