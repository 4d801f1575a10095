"""Which parts of a study's frames its report shows as tables."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from dota_draft.evaluation.frames import TextTable, capitalised, frame_of, texts, with_interval
from dota_draft.evaluation.measures import Measure
from dota_draft.evaluation.picks.decisions import PICKS
from dota_draft.evaluation.picks.rankers import RANKERS
from dota_draft.evaluation.tables import RANKER_FORMATS, RANKER_HEADINGS
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import NOT_COMPARED
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.wording import breakdown_name, rival, with_unit

SCORES = {"enemy": "Top five against one enemy", "teammate": "Top five beside one teammate", "replay": "Replay score"}
_INTERVAL = "[95%\N{NO-BREAK SPACE}interval]"


def _heading(measure: Measure) -> str:
    return f"{with_unit(measure.label, measure)} ({measure.direction})"


def _on(study: AblationResults, snapshot: str) -> str:
    return f" on {snapshot}" if len(study.record.snapshots) > 1 else ""


def arm_tables(study: AblationResults) -> Iterator[TextTable]:
    standings = study.standings.select(
        "arm", "standing", "value", with_interval("gap"), "seeds", "seeds_needed", "matches_needed"
    )
    headings = {
        "value": "Mean",
        "gap": f"Behind by {_INTERVAL}",
        "seeds": "Shared seeds",
        "seeds_needed": "Seeds needed, at least",
        "matches_needed": "Matches needed, × today's",
    }
    title = f"Against the leader in {_heading(study.measure)}"
    yield TextTable(title, standings, study.measure.number_format, {"matches_needed": ",.1f"}, headings, "standings")

    headings = {measure.name: capitalised(_heading(measure)) for measure in study.measures}
    if any(measure.kind == "loss" for measure in study.measures):
        headings["constant"] = "Constant forecast"
    headings["train_seconds"] = "Training, s"
    formats = {measure.name: measure.number_format for measure in study.measures} | {"train_seconds": ",.1f"}
    for board in study.leaderboard.partition_by("snapshot"):
        snapshot, shown = board["snapshot"][0], board.select("arm", "seeds", *headings)
        where, source = _on(study, snapshot), study.source_on(snapshot)
        title = f"Means of seeds{where}, over {study.held_out_matches(snapshot):,} held-out matches"
        yield TextTable(title, shown, ".5f", formats, headings, f"leaderboard{where}", source)


def _differences(where: str, measure: Measure, effects: pl.DataFrame, kind: str) -> TextTable:
    """`kind` is the column that stands beside the contrast's name."""
    shown = effects.select(
        "contrast", kind, "verdict", with_interval("value"), "seeds", "seed_margin", "match_margin", "adjusted_p"
    )
    formats = {"value": f"+{measure.number_format}", "adjusted_p": ".2g"}
    headings = {"value": f"Difference {_INTERVAL}", "seed_margin": "± seeds", "match_margin": "± matches"}
    headings["seeds"] = "Shared seeds"
    title, name = f"Differences{where} in {_heading(measure)}", f"effects {measure.name}{where}"
    return TextTable(title, shown, measure.number_format, formats, headings, name)


def effect_tables(study: AblationResults) -> Iterator[TextTable]:
    """A contrast that could not be made, as with a missing arm, has a row that says so."""
    for effects in study.effects.partition_by("snapshot", "measure"):
        snapshot, measure = effects["snapshot"][0], study.measure_named(effects["measure"][0])
        planned = [(contrast.name, contrast.kind) for contrast in study.contrasts if contrast.snapshot == snapshot]
        every = frame_of(planned, texts("contrast", "kind")).join(effects, "contrast", "left", maintain_order="left")
        every = every.with_columns(pl.col("verdict").fill_null(NOT_COMPARED))
        yield replace(_differences(_on(study, snapshot), measure, every, "kind"), source=study.source_on(snapshot))


def breakdown_tables(study: AblationResults, by: str) -> Iterator[TextTable]:
    for measure in study.measures:
        here = {"snapshot": study.snapshot, "by": by, "measure": measure.name}
        title, number_format = capitalised(_heading(measure)), measure.number_format
        if beaten := rival(measure):
            title = f"Lead over {beaten} in {with_unit(measure.label, measure)} (higher is better)"
            number_format = f"+{number_format}"
        if len(leads := study.breakdown.filter(**here).select("arm", "part", "matches", with_interval("value"))):
            headings = {"value": f"Value {_INTERVAL}"}
            yield TextTable(title, leads, number_format, headings=headings, name=f"breakdown {measure.name} by {by}")
        if len(effects := study.breakdown_effects.filter(**here)):
            yield _differences(f" by {breakdown_name(by)}", measure, effects, "part")


def _advice_title(study: AblationResults, context: str, arm: str) -> str:
    if context == "replay":
        return f"{SCORES[context]}, in points"
    advice = study.advice_record(arm)
    counted, settings = advice["pairs"][context]["held_out"], advice["settings"]
    fold = " in the first fold" if study.definition.folds else ""
    return (
        f"{SCORES[context]}, win rate in %: {counted['contexts']} contexts and {counted['pairs']:,} pairs{fold}, "
        f"counting pairs with {settings['min_games']} held-out games and contexts with {settings['min_candidates']} "
        "candidates"
    )


def advice_tables(study: AblationResults) -> Iterator[TextTable]:
    """Each arm with its own control, then the rankers that do not depend on the arm."""
    labels = RANKERS | {"context_hidden": f"\N{EM SPACE}{RANKERS['context_hidden']}"}
    ranker = pl.when(ranker="model").then("arm").otherwise(pl.col("ranker").replace(labels)).alias("ranker")
    headings = RANKER_HEADINGS | {"gain": f"Gain {_INTERVAL}"}
    headings |= {"score_in_sample": "Score, in-sample", "gain_in_sample": "Gain, in-sample"}
    formats = RANKER_FORMATS | {"score_in_sample": RANKER_FORMATS["score"]}
    for summary in study.advice_summary.partition_by("context"):
        context = summary["context"][0]
        of_pairs = () if context == "replay" else ("partial_spearman", "score_in_sample", "gain_in_sample")
        rankers = summary.select(ranker, "score", with_interval("gain"), "over_shrunk", *of_pairs)
        title = _advice_title(study, context, summary["arm"][0])
        yield TextTable(title, rankers, "+.2f", formats, headings, f"advice {context}")


def worth_table(study: AblationResults) -> TextTable:
    rows = study.worth.filter(snapshot=study.snapshot).with_columns(with_interval("value"))
    by_pick = rows.pivot("pick", index="arm", values="value")
    claims = rows.filter(pick="all").select("arm", "claim")
    headings = {pick: f"Pick {pick}" for pick in PICKS} | {"all": "All five", "claim": "It claims"}
    shown = by_pick.join(claims, "arm", maintain_order="left")
    return TextTable(f"Worth in points {_INTERVAL}", shown, "+.2f", headings=headings)


def calibration_table(study: AblationResults) -> TextTable:
    means = study.calibration.unique(["arm", "seed", "state"]).group_by("arm", "state").mean()
    worst = means.sort(pl.col("error") - pl.col("noise"), "state").group_by("arm").last()
    ranked = pl.DataFrame({"arm": study.ranking}).join(worst, "arm", maintain_order="left")
    title = "Each arm's worst state, of the scored ones and 5v5"
    headings = {"error": "Calibration error", "noise": "If perfectly calibrated"}
    shown = ranked.select("arm", "state", "error", "noise")
    return TextTable(title, shown, ".4f", headings=headings, source=study.first_fold_source)


def runs_table(study: AblationResults) -> TextTable:
    rows = [
        (name, shlex.join(arm.overrides), " ".join(run.id[:8] for run in study.runs_of(name)))
        for name, arm in study.arms.items()
    ]
    return TextTable("In MLflow, by seed", frame_of(rows, texts("arm", "settings", "runs")))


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
        yield TextTable("Why trials stopped", stopped, name="stopped trials")
