"""`dota-draft evaluate`: judging one saved model. If its run is in the store, what is measured is kept with it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import polars as pl

from dota_draft.data.simulator import choose_snapshot
from dota_draft.data.snapshot import read_manifest
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.diagnostics import PairDiagnostics
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.frames import TextTable, capitalised, counts, frame_of, numbers, texts, with_interval
from dota_draft.evaluation.measurements import DIRECTION, Measured, Measurement, usual_measurements
from dota_draft.evaluation.measures import Measure, Parts, check_by_pick, find_measure
from dota_draft.evaluation.picks.answer_key import AnswerKey
from dota_draft.evaluation.picks.decisions import BY_PICK
from dota_draft.evaluation.picks.replay import Replay
from dota_draft.evaluation.picks.worth import Worth
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.evaluation.tables import (
    held_out_words,
    print_answer_key,
    print_diagnostics,
    print_losses,
    print_replay,
    print_worth,
)
from dota_draft.models.card import Card
from dota_draft.models.saved import SavedModel, holds_weights_of
from dota_draft.runs.measuring import EvalSet, Evaluator, question_of
from dota_draft.store.client import open_store
from dota_draft.store.finding import fetch_model
from dota_draft.store.paths import has_store
from dota_draft.store.record import RunRecord
from dota_draft.terminal import note

_MEASURE_COLUMNS = texts("measure", "part") | counts("matches") | numbers("value", "low", "high")
_MEASURE_COLUMNS |= {DIRECTION: pl.Boolean}


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` measured."""

    card: Card  # the model's settings, training matches and lineage
    snapshot: str  # the snapshot's name, size and hash
    split: str
    source: str  # the matches that judge, in words
    losses: StateLosses  # log loss and calibration by state. `losses.means()` gives the log losses by name
    advice: PairDiagnostics  # the top-five scores and partial Spearman correlations, as a dict
    worth: Worth  # the worth of the first recommendation, as a dict
    replay: Replay | None  # the replay score. None unless asked for
    answer_key: AnswerKey | None  # the comparison with a simulation's truth. None unless asked for
    # a row for each `measure` asked for and each `part` of its `matches`: the `value`, the `low` and `high` ends of a
    # 95% interval for match noise, and `higher_is_better`
    measures: pl.DataFrame


def _stored_run(model: SavedModel) -> RunRecord | None:
    """The run whose model this is. A model whose weights were edited keeps its run's id, but not its results."""
    if not has_store():
        return None
    run = open_store().runs_by_id([model.card.run_id]).get(model.card.run_id)
    if run and run.finished and holds_weights_of(fetch_model(run.id), model):
        return run
    note("No run in this MLflow store has exactly this model, so this reading is not recorded.")
    return None


def _measure_rows(measure: Measure, whole: Measured, parts: Parts) -> Iterator[dict[str, Any]]:
    about = {"measure": measure.name, DIRECTION: measure.directed(whole.get(DIRECTION)).higher_is_better}
    for _, part, blocks in [(0, "all", measure.read(whole)), *parts]:
        found = {"matches": round(blocks.sizes.sum()), **blocks.estimate} if blocks else {"matches": 0}
        yield about | {"part": part} | found


def evaluate_model(
    model: SavedModel,
    snapshot: str | None,
    split: str,
    asked: Mapping[str, Any],
    measures: Sequence[str] = (),
    by: str | None = None,
) -> Evaluation:
    """`asked` changes the run's own `diagnostics` settings."""
    if split not in ("val", "trainval", "test"):
        raise unknown("held-out split", split, ("val", "trainval", "test"))
    card, evaluator = model.card, Evaluator()
    diagnostics = Diagnostics(**card.config["diagnostics"]).changed(asked)
    if by == BY_PICK:
        check_by_pick(measures := measures or ["worth"])
    wanted = [find_measure(name, diagnostics) for name in measures or (["scored", "5v5"] if by else [])]
    own = EvalSet.own(card.snapshot, card.own, split)
    eval_set = EvalSet.of(read_manifest(choose_snapshot(snapshot)), split) if snapshot else own
    try:
        label = evaluator.snapshot(eval_set, card).manifest.label
    except UserError as error:
        raise UserError(f"{error} Name another with --snapshot.") from None
    # This refuses matches that the model may have seen, even if a result on them is stored.
    matches = evaluator.held_out(model, eval_set)
    run, taken = _stored_run(model), dict[str, Measured]()

    def result_of(measurement: Measurement) -> Measured:
        key = question_of(eval_set, measurement)
        if key not in taken and run:
            taken[key] = evaluator.measure(open_store(), run, eval_set, measurement, model)
        elif key not in taken:
            taken[key] = evaluator.take(model, eval_set, measurement)
        return taken[key]

    usual = {measurement.name: result_of(measurement) for measurement in usual_measurements(diagnostics)}
    rows: list[dict[str, Any]] = []
    for measure in wanted:
        parts = measure.read_parts(result_of(measure.measurement.in_parts(by)), by) if by else []
        rows += _measure_rows(measure, result_of(measure.measurement), parts)
    if evaluator.reused:
        note(f"Read from the store, since today's code measured them before: {', '.join(sorted(evaluator.reused))}")
    return Evaluation(
        card=card,
        snapshot=label,
        split=split,
        source=held_out_words(len(matches), "one fold" if eval_set.fold else split, label),
        losses=StateLosses(**usual["losses"]),
        advice=cast(PairDiagnostics, usual["advice"]),
        worth=cast(Worth, usual["worth"]),
        replay=cast(Replay | None, usual.get("replay")),
        answer_key=cast(AnswerKey | None, usual.get("answer_key")),
        measures=frame_of(rows, _MEASURE_COLUMNS),
    )


def print_evaluation(evaluation: Evaluation, enemy: int | None = None) -> None:
    card = evaluation.card
    print(f"Snapshot {evaluation.snapshot}")
    print(f"Judged on {evaluation.source}")
    print(f"Model {card.run_id[:8]} ({card.run_name}){', trained on SIMULATED matches' if card.simulated else ''}")
    print_losses(evaluation.losses)
    print_diagnostics(evaluation.advice, enemy)
    print_worth(evaluation.worth, evaluation.split)
    if evaluation.replay:
        print_replay(evaluation.replay, evaluation.split)
    if evaluation.answer_key:
        print_answer_key(evaluation.answer_key)
    for parts in evaluation.measures.partition_by("measure"):
        measure = find_measure(parts["measure"][0]).directed(parts[DIRECTION][0])
        title = f"{capitalised(measure.label)} ({measure.direction}), with 95% intervals for match noise"
        TextTable(title, parts.select("part", "matches", with_interval("value")), measure.number_format).print()
