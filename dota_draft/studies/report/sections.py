"""What a report holds: its tables as text, and the figures that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from dota_draft.evaluation.measures import find_measure
from dota_draft.evaluation.record import RANKERS
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.trials import SearchResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ADVICE = {"enemy": "Top five against one enemy", "teammate": "Top five beside one teammate", "replay": "Replay score"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    figures: dict[str, "Figure"] = field(default_factory=dict)  # by file name
    tables: list[Table] = field(default_factory=list)


def _interval(row: dict[str, Any], measure: str) -> str:
    ends = [find_measure(measure).number(row[end], signed=True) for end in ("low", "high") if row[end] is not None]
    return f"[{', '.join(ends)}]" if ends else ""


def leaderboard_tables(study: AblationResults) -> Iterator[Table]:
    measures = study.definition.measures
    for board in study.leaderboard.partition_by("snapshot"):
        rows = [
            [
                row["arm"],
                row["seeds"],
                *(find_measure(m).number(row[m]) for m in measures),
                f"{row['train_seconds']:,.1f}",
            ]
            for row in board.rows(named=True)
        ]
        constant = [
            find_measure(m).number(board["constant"][0]) if find_measure(m).kind == "loss" else "" for m in measures
        ]
        units = "Log loss in nats, lower is better; gains in points, higher is better"
        title, header = f"{units}. Means of seeds on {board['snapshot'][0]}", ["Arm", "Seeds", *measures, "Training, s"]
        yield Table(title, header, [*rows, ["constant forecast", "", *constant, ""]])


def effect_tables(study: AblationResults) -> Iterator[Table]:
    header = ["Contrast", "Kind", "Verdict", "Difference", "95% interval", "± seeds", "± matches", "Adjusted p"]
    for effects in study.effects.partition_by("snapshot", "measure"):
        measure, where = effects["measure"][0], f" on {effects['snapshot'][0]}" * (len(study.record.snapshots) > 1)
        rows = [
            [
                *(row[column] for column in ("contrast", "kind", "verdict")),
                find_measure(measure).number(row["value"], signed=True),
                _interval(row, measure),
                *(find_measure(measure).number(row[column]) for column in ("seed_margin", "match_margin")),
                "–" if row["adjusted_p"] is None else f"{row['adjusted_p']:.3f}".replace("0.000", "<0.001"),
            ]
            for row in effects.rows(named=True)
        ]
        yield Table(f"Differences in {find_measure(measure).label}{where}", header, rows, text_columns=3)


def _advice_table(study: AblationResults, arms: Sequence[str], context: str) -> Table | None:
    """Each arm with its own control, then the rankers that do not depend on the arm."""
    means = study.advice.filter(context=context).drop("context").group_by("arm", "counted", "ranker").mean()
    mean = {(row["arm"], row["counted"], row["ranker"]): row for row in means.rows(named=True)}
    if not (arms := [arm for arm in arms if (arm, "held_out", "model") in mean]):
        return None
    measure, rows, own = f"{context}_gain", [], ("model", "context_hidden")
    rankers = [(arm, ranker) for arm in arms for ranker in own] + [(arms[0], r) for r in RANKERS if r not in own]
    for arm, ranker in rankers:
        row, label = mean[arm, "held_out", ranker], RANKERS[ranker]
        interval = _interval(row, measure)
        if ranker == "model":
            label, both = arm, study.gains.filter(arm=arm, measure=measure).rows(named=True)
            interval = _interval(both[0], measure) if both else ""
        elif ranker == "context_hidden":
            label, interval = f"\N{EM SPACE}{label}", ""
        rows.append([label, f"{row['score']:.2f}", f"{row['gain']:+.2f}", interval, f"{row['over_shrunk']:+.2f}"])
        if context != "replay":
            spearman, trained = row["partial_spearman"], mean.get((arm, "training", ranker))
            rows[-1] += ["undefined" if spearman is None else f"{spearman:+.3f}"]
            rows[-1] += [f"{trained['gain']:+.2f}" if trained else "undefined"]
    header = ["Ranker", "Score", "Gain", "95% interval", "Over shrunk pairs", "Partial Spearman", "Gain, in-sample"]
    record, title = study.advice_record(arms[0]), _ADVICE[context]
    if context != "replay":
        counted, settings = record["pairs"][context]["held_out"], record["settings"]
        title += f", win rate in %: {counted['contexts']} contexts and {counted['pairs']:,} pairs, counting pairs with "
        title += f"{settings['min_games']} validation games and contexts with {settings['min_candidates']} candidates"
    return Table(title, header[: len(rows[0])], rows)


def _advice_section(study: AblationResults, arms: Sequence[str]) -> Section:
    notes = [
        "Associations in other people's games, not the effect of following advice. Gains are percentage points over "
        "the baseline tier list, counted on validation and averaged over seeds. An arm's interval covers seeds and "
        "matches; the others have no seeds. A gain that survives with the context hidden comes from a better tier "
        "list, not from matchups."
    ]
    for context, results in study.advice_record(arms[0])["pairs"].items():
        if reason := results["held_out"]["undefined"]:
            notes.append(f"{_ADVICE[context]} is undefined, because {reason}")
    return Section("Advice", notes, tables=[t for context in _ADVICE if (t := _advice_table(study, arms, context))])


def _calibration_table(study: AblationResults, arms: Sequence[str]) -> Table:
    means = study.calibration.unique(["arm", "seed", "state"]).group_by("arm", "state").mean()
    worst = means.sort(pl.col("error") - pl.col("noise"), "state").group_by("arm").last()
    cells = {row["arm"]: [row["state"], f"{row['error']:.4f}", f"{row['noise']:.4f}"] for row in worst.rows(named=True)}
    header = ["Arm", "State", "Calibration error", "If perfectly calibrated"]
    return Table("Each arm's worst state, of the scored ones and 5v5", header, [[arm, *cells[arm]] for arm in arms], 2)


def ablation_sections(study: AblationResults) -> Iterator[Section]:
    from dota_draft.evaluation.figures import coverage_figure, movers_figure  # matplotlib is slow to import
    from dota_draft.studies import figures

    arms = study.ranking
    record, several, notes = study.advice_record(arms[0]), len(study.record.snapshots) > 1, []
    if several:
        notes.append(f"Later sections show {study.snapshot}. For another, report again with snapshot=NAME.")
    if len(arms) > figures.MAX_ARMS:
        notes.append(f"Figures show the best {figures.MAX_ARMS} arms and the first {figures.MAX_CONTRASTS} contrasts.")
    yield Section("Arms", notes, {"scaling": figures.scaling(study)} if several else {}, [*leaderboard_tables(study)])
    note = "Every arm is scored on the same matches with the same heroes hidden. The constant sees none."
    yield Section(
        "Log loss by state", [note], {"ladder": figures.ladder(study), "state_maps": figures.state_maps(study)}
    )
    note = (
        "A difference is the first arm minus the second, paired by match and by seed. Its interval covers both kinds "
        "of noise, whose margins are also given apart. Verdicts hold false discoveries to 5% over all of these tables, "
        "so an interval can exclude zero and still be undecided."
    )
    drawn = {"effects": figures.effects(study)} if study.snapshot in study.effects["snapshot"] else {}
    yield Section(
        "Effects", [note if len(study.effects) else "No two arms can be paired."], drawn, [*effect_tables(study)]
    )
    note = "Validation curves use a small fixed sample, so their level differs from the final scores."
    yield Section("Learning curves", [note], {"curves": figures.curves(study)})
    note = "The error is the mean gap between predicted and observed win rates, over deciles of the prediction."
    yield Section("Calibration", [note], {"calibration": figures.calibration(study)}, [_calibration_table(study, arms)])
    yield _advice_section(study, arms)
    note = f"For the first seed of {arms[0]}, against the most picked hero."
    yield Section("Movers", [note], {"movers": movers_figure(record, record["commonest_enemy"])})
    note = "Where drafts go, and where each mask spends its training."
    yield Section("State coverage", [note], {"coverage": coverage_figure(record)})
    rows = [
        [
            name,
            " ".join(arm.overrides),
            " ".join(run.info.run_id[:8] for each in study.runs[name].values() for run in each.runs),
        ]
        for name, arm in study.arms.items()
    ]
    yield Section("Runs", [], tables=[Table("In MLflow, by seed", ["Arm", "Settings", "Runs"], rows, text_columns=3)])


def trial_table(search: SearchResults) -> Table:
    objective, keys = search.definition.objective, list(search.definition.space)
    rows = [
        [
            *(trial.number, trial.state, "random" if trial.random else "TPE", (trial.run_id or "")[:8]),
            *(trial.params[key] for key in keys),
            *(find_measure(objective).number(trial.value), f"{trial.seconds:.0f}"),
        ]
        for trial in search.record.trials
    ]
    header = ["Trial", "State", "Drawn by", "Run", *keys, objective, "Seconds"]
    return Table(f"Trials: {find_measure(objective).label}, CHOSEN ON VALIDATION", header, rows, text_columns=4)


def search_sections(search: SearchResults) -> Iterator[Section]:
    from dota_draft.studies import search_figures as figures

    if search.record.trials:
        note = "A trial is pruned if it collapses, or if its curve is behind the median at the same share of training."
        yield Section("History", [note], {"history": figures.history(search)})
        drawn = {"importance": figures.importance(search)} if len(search.importance) else {}
        note = (
            "How far the best trials stand out in each setting. It is rough, and holds only within the ranges searched."
        )
        notes = [note if drawn else "Too few trials are complete to estimate importance."]
        yield Section("Parameter importance", notes, drawn | {"slices": figures.slices(search)})
    notes = [f"Every trial has: {' '.join(search.record.overrides)}"]
    notes += [
        f"Trial {trial.number} failed: {trial.reason}" for trial in search.record.trials if trial.state == "failed"
    ]
    yield Section("Trials", notes, tables=[trial_table(search)])
