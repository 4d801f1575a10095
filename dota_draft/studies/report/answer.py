"""The few sentences that answer an ablation's question, or say what a search found."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from dota_draft.evaluation.frames import capitalised
from dota_draft.evaluation.measures import Measure
from dota_draft.studies.ablation import standings
from dota_draft.studies.ablation.contrasts import INTERACTION, PAIR, arm_name
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import BEHIND, NOT_APART, NOT_COMPARED, ONE_SEED, TRAILS, Factor, is_steady
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.record import UNTUNED, WINNER, Trial, confirmed_search
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, MOST_SEEDS, UNDECIDED
from dota_draft.studies.wording import amount, breakdown_name, meaning, names, quoted, rival, rough, subject
from dota_draft.words import as_words, key_of, listed

_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine"}
_ALIKE = 1.25  # two factors whose gaps are within this ratio matter about equally
_FOLDS_GIVE = 4  # five folds judge nine times the matches with twice the variance: as good as four times the matches
_AMPLE_TRIALS = 30  # with fewer, even a strong effect is often missed
_STOPS = {
    "decided": "every planned comparison is decided",
    "minutes": "its minutes ran out",
    "match noise": "match noise is so large that more seeds are unlikely to decide the rest",
    "most seeds": "the arms that are still open have as many seeds as a study allows",
}
SEARCH_TERMS = (
    "A trial trains the arm once, with sampled settings. The first trials are random, and then Optuna's TPE samples "
    "near the best so far. A trial is pruned (stopped early) if it collapses or falls behind the median trial."
)


def _at(study: AblationResults, *standings: str) -> pl.DataFrame:
    return study.standings.filter(pl.col("standing").is_in(standings))


def _arms(study: AblationResults, *standings: str) -> list[str]:
    return _at(study, *standings)["arm"].to_list()


def _leader(study: AblationResults) -> Iterator[str]:
    leader, measure = study.ranking[0], study.measure
    close, unsettled = _arms(study, EQUIVALENT), _arms(study, NOT_APART)
    best = f"{quoted(leader)} has the best {measure.label} ({meaning(measure)})"
    if len(study.ranking) == 1:
        value = measure.number(study.means[leader, measure.name])
        yield f"{quoted(leader)} has a {measure.label} of {value} ({meaning(measure)})."
    elif not close and not unsettled:
        yield f"{best}."
    else:
        count, clauses = len(unsettled) + 1, []
        if unsettled and unsettled == study.ranking[1:count]:
            which = "The" if count == len(study.ranking) else "The top"
            yield f"{which} {_NUMBERS.get(count, count)} arms are {NOT_APART}."
        if close:
            clauses.append(f"{subject(close)} shown to be within {amount(study.margin(measure.name), measure)} of it")
        if unsettled:
            clauses.append(f"{names(unsettled)} cannot yet be told apart from it")
        yield f"{best}, but {', and '.join(clauses)}."


def _others(study: AblationResults) -> Iterator[str]:
    for standing, words in ((BEHIND, "clearly behind"), (TRAILS, "behind in every seed, but not beyond doubt")):
        if gaps := sorted(_at(study, standing)["gap"]):
            least = f"{rough(gaps[0])} to " if rough(gaps[0]) != rough(gaps[-1]) else ""
            yield f"{subject(_arms(study, standing))} {words}, by {least}{amount(gaps[-1], study.measure)}."
    if arms := _arms(study, ONE_SEED):
        yield f"One seed is too few for a verdict on {names(arms)}."
    if arms := _arms(study, NOT_COMPARED):
        yield f"{subject(arms)} not compared: see the cautions."


def _failures(study: AblationResults) -> Iterator[str]:
    """Arms that do not beat the constant: in the ranking measure if it is a log loss, else on scored states."""
    measure = study.measure if study.measure.kind == "loss" else study.measure_named("scored")
    margin, worse, idle, unproven = study.definition.margin, [], [], []
    for arm in study.ranking:
        if lead := study.lead(arm, measure.name):
            low, high = lead.interval
            if is_steady(lead.negated(), margin) or (high is not None and high < -margin):
                worse.append(arm)
            elif abs(lead.value) < margin and not (low or 0) > 0:
                idle.append(arm)
            elif not is_steady(lead, margin) and not (low or 0) > 0:
                unproven.append(arm)
    constant = "the constant forecast, which sees no hero"
    for arms, one, several in (
        (worse, "is worse than", "are worse than"),
        (idle, "is level with", "are level with"),
        (unproven, "is not shown to beat", "are not shown to beat"),
    ):
        if arms:
            who = "all arms" if len(arms) == len(study.ranking) > 1 else names(arms)
            yield f"In {measure.label}, {who} {one if len(arms) == 1 else several} {constant}."
            constant = "the constant"


def _lead_in_advice(study: AblationResults) -> Iterator[str]:
    if study.measure.kind == "gain" and (lead := study.lead(study.ranking[0], study.measure.name)):
        low, high = lead.interval
        size = f"{amount(lead.value, study.measure)} over {rival(study.measure)}"
        if low is not None and high is not None:
            shown = "" if low > 0 else ", so that lead could be chance"
            yield f"The leader has {size} (95% interval {rough(low)} to {rough(high)}){shown}."


def _level(factor: Factor, level: str) -> str:
    return quoted(arm_name({factor.key: level}))


def _step(study: AblationResults, factor: Factor) -> str:
    size = amount(factor.gap.value, study.measure)
    return f"{_level(factor, factor.best)} beats {_level(factor, factor.worst)} by {size}"


def _interplay(study: AblationResults, first: Factor, second: Factor) -> Iterator[str]:
    """Say so if the two factors of a grid interact, since their average effects are then misleading."""
    rows = study.effects.filter(snapshot=study.snapshot, kind=INTERACTION, measure=study.measure.name, verdict=DIFFERS)
    gaps = {level: standings.gap_within(study, first, second.key, level) for level in (second.worst, second.best)}
    sizes = [f"{rough(gap.value)} with {_level(second, level)}" for level, gap in gaps.items() if gap]
    if len(rows) and sizes:
        yield f"They interact: {_level(first, first.best)} gains {listed(sizes)}."


def _factors(study: AblationResults) -> Iterator[str]:
    if len(factors := standings.factors(study)) < 2 or None in factors[0].gap.interval:
        return
    first, second, shown = *factors[:2], [factor for factor in factors if factor.gap.verdict == DIFFERS]
    alike = first.gap.value < _ALIKE * second.gap.value
    if not shown:
        yield f"No factor's effect is beyond doubt. On average {_step(study, first)}, and {_step(study, second)}."
    elif alike and shown[:2] == [first, second]:
        steps = f"{_step(study, first)}, and {_step(study, second)}"
        yield f"The choices of {first.key} and {second.key} matter about equally: on average {steps}."
    elif not alike and standings.matters_more(study, first, second):
        rest = "at most " if len(factors) > 2 else ""
        others = f"{rest}{rough(second.gap.value)} for {listed([factor.key for factor in factors[1:]])}"
        yield f"The choice of {first.key} matters most: on average {_step(study, first)}, against {others}."
    else:
        steps = listed([_step(study, factor) for factor in shown], most=3)
        yield f"Neither {first.key} nor {second.key} is shown to matter more: on average {steps}."
    if len(factors) == 2:
        yield from _interplay(study, first, second)


def _against(study: AblationResults, arm: str, measure: Measure) -> str:
    """The verdict on each arm that the study compares with this one. Empty if there is none."""
    groups: dict[str, list[str]] = {"better": [], "worse": [], EQUIVALENT: [], UNDECIDED: []}
    for contrast, name, _, effect in study.planned:
        if contrast.kind == PAIR and name == measure.name and arm in contrast.weights:
            (other,) = contrast.weights.keys() - {arm}
            way = "worse" if contrast.weights[other] * effect.value * measure.badness > 0 else "better"
            groups[way if effect.verdict == DIFFERS else effect.verdict].append(other)
    return "; ".join(f"{subject(arms)} {word}" for word, arms in groups.items() if arms)


def _against_baseline(study: AblationResults) -> Iterator[str]:
    baseline = study.definition.baseline
    if not baseline or baseline not in study.ranking[1:] or len(study.ranking) < 3:
        return  # then the standings say it all
    if verdicts := _against(study, baseline, study.measure):
        yield f"Against the baseline {quoted(baseline)}, {verdicts}."


def _upsets(study: AblationResults) -> Iterator[str]:
    """Other measures, on which an arm clearly beats the leader."""
    leader, winners = study.ranking[0], dict[str, list[str]]()
    for contrast, measure, _, effect in study.planned:
        if contrast.kind == PAIR and leader in contrast.weights and effect.verdict == DIFFERS:
            (rival_arm,) = contrast.weights.keys() - {leader}
            if contrast.weights[leader] * effect.value * study.measure_named(measure).badness > 0:
                winners.setdefault(measure, []).append(rival_arm)
    for measure, arms in winners.items():
        other = study.measure_named(measure)
        yield f"In {other.label} ({other.direction}), {subject(arms)} clearly ahead of {quoted(leader)}."


def _other_measures(study: AblationResults) -> Iterator[str]:
    """Every verdict against the baseline, or between two arms. With more to compare, only the upsets."""
    arm = study.definition.baseline or (study.ranking[0] if len(study.ranking) == 2 else None)
    if not arm:
        yield from _upsets(study)
        return
    labels: dict[str, list[str]] = {}
    for measure in study.measures[1:]:
        if verdicts := _against(study, arm, measure):
            labels.setdefault(verdicts, []).append(measure.label)
    for verdicts, alike in labels.items():
        yield f"Against {quoted(arm)} in {listed(alike)}, {verdicts}."


def _breakdowns(study: AblationResults) -> Iterator[str]:
    for by in study.definition.by:
        if len(effects := study.breakdown_effects.filter(snapshot=study.snapshot, by=by)):
            parts = effects.filter(verdict=DIFFERS)["part"].unique(maintain_order=True).to_list()
            count, name = effects["part"].n_unique(), breakdown_name(by)
            which = f": {listed(parts)}" if parts else ""
            yield f"By {name}, arms are shown to differ in {len(parts) or 'none'} of the {count} parts{which}."


def _other_snapshots(study: AblationResults) -> Iterator[str]:
    leaders = study.leaderboard.group_by("snapshot", maintain_order=True).first()["snapshot", "arm"].rows()
    if others := [f"{quoted(arm)} on {snapshot}" for snapshot, arm in leaders if snapshot != study.snapshot]:
        yield f"That is on {study.snapshot}. Elsewhere the best arm is {listed(others)}."


def _needs(study: AblationResults, standing: str) -> str:
    """What would settle every arm with that standing. Empty if there is none."""
    seeds, matches = _at(study, standing).select("seeds_needed", "matches_needed").max().row(0)
    if seeds is None:
        return ""
    count = f"{MOST_SEEDS} or more seeds" if seeds >= MOST_SEEDS else f"{seeds} seeds in all"
    return f"{count} and {rough(matches)} times the held-out matches" if matches > 1 else count


def _to_settle(study: AblationResults) -> Iterator[str]:
    doubts, others = _needs(study, TRAILS), _needs(study, NOT_APART)
    if doubts and others:
        yield f"About {doubts} would settle who is behind, and {others} would settle the rest."
    elif doubts or others:
        yield f"About {doubts or others} would settle {'who is behind' if doubts else 'what is still open'}."


def _rounds(study: AblationResults) -> Iterator[str]:
    """Why `seeds=auto` stopped. That is about the study's own comparisons, which a changed report may not show."""
    if study.definition.sequential:
        yield f"Seeds were added in rounds ({study.record.size}), and the intervals allow for that."
    if study.record.stopped and not study.changes:
        yield f"It stopped because {_STOPS[study.record.stopped]}."


def _next_command(study: AblationResults) -> Iterator[str]:
    definition, needs = study.definition, study.standings["matches_needed"].drop_nulls().to_list()
    can_fold = 1 < max(needs, default=1) <= _FOLDS_GIVE and not definition.folds and not study.trained_elsewhere
    seeds_would_help = (1 in needs or _arms(study, ONE_SEED)) and study.contrasts and not definition.sequential
    if seeds_would_help and (in_rounds := study.command_with("seeds=auto")):
        yield f"To add seeds until it is decided: `{in_rounds}`"
    elif study.record.stopped == "minutes":
        if longer := study.command_with(f"minutes={rough(2 * study.record.seconds / 60)}"):
            yield f"To carry on: `{longer}`"
    elif can_fold and (with_folds := study.command_with("folds=5")):
        yield f"For more held-out matches: `{with_folds}`"
    elif is_confirmed(study) and study.split != "test" and study.can_measure:
        yield f"Then judge it once on the test split: `{study.report_command('split=test')}`"


def is_confirmed(study: AblationResults) -> bool | None:
    """Whether a search's winner is shown to beat the untuned arm. None if `confirm` did not make this study."""
    if not confirmed_search(study.record.command):
        return None
    return study.ranking[0] == WINNER and UNTUNED in _arms(study, BEHIND)


def _confirmation(study: AblationResults) -> Iterator[str]:
    """Yes or no, and then how sure that is."""
    if is_confirmed(study) is None or {WINNER, UNTUNED} != set(study.standings["arm"]):
        return
    second = study.standings.row(1, named=True)
    if second["standing"] == BEHIND:
        finding = "Yes: the winner beats" if is_confirmed(study) else "No: the winner is worse than"
        interval = f"95% interval {rough(second['low'])} to {rough(second['high'])}"
        yield f"{finding} the untuned arm, by {amount(second['gap'], study.measure)} ({interval})."
    elif second["standing"] == EQUIVALENT:
        yield "No: any difference between the winner and the untuned arm is shown to be too small to matter."
    else:
        yield "No, not on this evidence: the winner is not shown to beat the untuned arm."


def _how_many_confirmed(confirmed: int, found: int) -> str:
    if found == 1:
        return f"The test split {'confirms' if confirmed else 'does not confirm'} the one difference found there."
    return f"The test split confirms {confirmed} of the {found} differences found there."


def _beside_validation(study: ResultsOnTest) -> Iterator[str]:
    def differences(results: AblationResults) -> set[tuple[str, str, str, float]]:
        shown = results.effects.filter(verdict=DIFFERS)
        return set(shown.select("snapshot", "contrast", "measure", pl.col("value").sign()).rows())

    before, after = differences(study.on_validation), differences(study)
    reversals = [quoted(contrast) for *_, contrast, _, _ in before & {(*which, -sign) for *which, sign in after}]
    yield f"On validation {quoted(study.on_validation.ranking[0])} led."
    if before:
        yield _how_many_confirmed(len(before & after), len(before))
    if reversals:
        yield f"It REVERSES {listed(sorted(set(reversals)), most=3)}."


def _test_readings(study: ResultsOnTest) -> Iterator[str]:
    by_studies, alone = study.test_readings
    if by_studies + alone == 1:
        yield "This test split has been read once: by this report."
    else:
        others = f": {by_studies} by reports of studies, and {alone} for single runs" if alone else ""
        yield f"This test split has been read {by_studies + alone} times{others}."
        yield "Anything that was chosen after an earlier reading looks better here than it is."
    if study.imported:
        yield "Its sender's readings are not counted."


def answer(study: AblationResults) -> list[str]:
    """Paragraphs: who leads, who is behind, what matters, and what is still open."""
    if study.standings["standing"][0] == NOT_COMPARED:
        return [capitalised(f"{study.measure.label} is undefined here, so the arms are not ranked: see the cautions.")]
    paragraphs = [
        [*_confirmation(study)],
        [*_leader(study), *_lead_in_advice(study), *_other_snapshots(study)],
        [*_others(study), *_failures(study), *_against_baseline(study), *_other_measures(study)],
        [*_factors(study)],
        [*_breakdowns(study)],
        [*_beside_validation(study), *_test_readings(study)] if isinstance(study, ResultsOnTest) else [],
        [*_rounds(study), *_to_settle(study)],
        [*_next_command(study)],
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def terms(study: AblationResults) -> str:
    """What the answer's words mean."""
    margin = amount(study.margin(study.measure.name), study.measure)
    return (
        "An arm is one set of settings, trained once for each seed. Log loss is in nats, and a coin toss scores 0.693. "
        "Intervals cover the luck of both the seeds and the held-out matches. An arm that is not yet told apart "
        f"from the leader may still differ from it. Only an equivalent one is shown to be within {margin}. Verdicts "
        "allow for the number of comparisons, so an interval can exclude zero and still leave doubt."
    )


def _tuned_arm(search: SearchResults) -> str:
    if search.record.arm:
        return quoted(search.record.arm)
    named = [word for word in search.record.overrides if key_of(word) in ("recipe", "arch", "mask")]
    return quoted(" ".join(named)) if named else "the default arm"


def _winner(search: SearchResults, winner: Trial) -> str:
    measure, settings = search.measure, " ".join(as_words(winner.params))
    sentence = (
        f"Trial {winner.number} is the best for {_tuned_arm(search)}, with {quoted(settings)}. "
        f"Its {measure.label} ({meaning(measure)}) is {measure.number(winner.value)}"
    )
    others = [trial.value for trial in search.record.trials if trial.value is not None and trial is not winner]
    if not others or winner.value is None:
        return f"{sentence}."
    gap = min(abs(value - winner.value) for value in others)
    return f"{sentence}, and the next trial is {amount(gap, measure)} behind."


def what_matters(search: SearchResults) -> str:
    keys, trials = search.importance, len(search.record.trials)
    if not len(keys):
        return "Too few trials are complete to say which settings matter."
    clear, unclear = (keys.filter(stands_out=stands_out)["key"].to_list() for stands_out in (True, False))
    few = f" {trials} trials are too few to rule an effect out." if trials < _AMPLE_TRIALS else ""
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


def search_answer(search: SearchResults) -> list[str]:
    paragraphs = [what_matters(search), _tally(search)]
    if search.winner:
        paragraphs.insert(0, _winner(search, search.winner))
    if confirmation := search.confirmation:
        paragraphs.append(f"{confirmation.confirmed} See: `dota-draft report {confirmation.id[:8]}`".strip())
    elif search.recipe:
        confirm = f"dota-draft confirm {search.parent_id[:8]}"
        paragraphs.append(f"Confirm it against the untuned arm on fresh seeds: `{confirm}`")
    if search.recipe:
        paragraphs.append(f"Train the winner with: `dota-draft train recipe={search.recipe}`")
    return paragraphs
