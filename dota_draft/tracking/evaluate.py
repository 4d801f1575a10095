"""`dota-draft evaluate`: judge a saved model, print the result, and add it to the model's run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import SIMULATED, Snapshot, list_snapshots, open_snapshot
from dota_draft.draft.states import state_name
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.advice import print_advice
from dota_draft.evaluation.log_loss import StateLosses
from dota_draft.evaluation.overlap import check_unseen
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.models.card import Card
from dota_draft.models.saved import load_model
from dota_draft.terminal import note, print_table
from dota_draft.tracking.finding import find_model, has_store
from dota_draft.tracking.judging import Judgement, judge, store_judgement
from dota_draft.tracking.store import open_store, store_errors
from dota_draft.training.device import choose_device


def _own_snapshot(card: Card) -> str:
    names = [manifest.name for manifest in list_snapshots() if manifest.hash == card.own.snapshot_hash]
    if names:
        return card.snapshot if card.snapshot in names else names[0]
    if card.own.simulated:
        return choose_snapshot(SIMULATED, Simulation(**card.config["simulation"]))
    raise UserError(f"The model's snapshot '{card.snapshot}' is not here. Name another with --snapshot.")


def _print_losses(losses: StateLosses) -> None:
    means = losses.means()
    rows = [[radiant, *(f"{means[state_name((radiant, dire))]:.4f}" for dire in range(6))] for radiant in range(6)]
    title = f"Log loss by visible heroes; the constant forecast scores {means['constant']:.4f}"
    print_table(title, ["Radiant \\ Dire", *map(str, range(6))], rows)
    print("Weighted by mask: " + ", ".join(f"{name} {means[name]:.4f}" for name in losses.summary_weights))
    if prefixes := losses.real_prefixes:
        print(
            "On the prefixes of {traces:,} traced drafts: {log_loss:.4f} (constant {constant:.4f})".format(**prefixes)
        )
    if worse := losses.worse_than_constant():
        print(f"Clearly worse than the constant at: {' '.join(worse)}")
    columns = ("brier", "auc", "accuracy", "calibration_error", "calibration_noise")
    print_table(
        "Forecast quality; calibration noise is the error of a perfectly calibrated model on this many matches",
        ["state", "Brier", "AUC", "accuracy", "calibration error", "noise"],
        [
            [state, *("undefined" if values.get(name) is None else f"{values.get(name):.4f}" for name in columns)]
            for state, values in losses.quality.items()
        ],
    )


def record_reading(card: Card, snapshot: Snapshot, judgement: Judgement, settings: Diagnostics) -> None:
    other = None if snapshot.manifest.hash == card.own.snapshot_hash else snapshot.manifest.name
    if not other and judgement.split == "val" and settings.min_games != card.config["diagnostics"]["min_games"]:
        return  # the run's own figures keep the run's own threshold
    with store_errors():
        store = open_store()
        if not any(run.info.run_id == card.run_id for run in store.search("tags.kind = 'train'")):
            note("The model's run is not in this MLflow store, so this reading is not recorded.")
            return
        if judgement.split == "test":
            reading = f"{snapshot.manifest.name} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
            earlier = store.client.get_run(card.run_id).data.tags["test_split_read"]
            store.client.set_tag(
                card.run_id, "test_split_read", reading if earlier == "no" else f"{earlier}; {reading}"
            )
        store_judgement(store.client, card.run_id, judgement, other)


def evaluate_run(run: str, snapshot_name: str | None, split: str, asked: Mapping[str, Any], enemy: int | None) -> None:
    """`asked` adds to the run's own diagnostics."""
    if split not in ("val", "test"):
        raise unknown("held-out split", split, ("val", "test"))
    model = load_model(find_model(run))
    card, changes = model.card, {key: value for key, value in asked.items() if value is not False}
    settings = Diagnostics(**card.config["diagnostics"] | changes)
    snapshot = open_snapshot(choose_snapshot(snapshot_name) if snapshot_name else _own_snapshot(card))
    check_unseen(card, snapshot, split)
    print(f"Snapshot {snapshot.manifest.label}, {split} split")
    print(f"Model {card.run_id[:8]} ({card.run_name})" + ", trained on SIMULATED matches" * card.simulated, flush=True)
    model.network.to(choose_device("auto"))
    judgement = judge(model, snapshot, split, settings)
    if has_store():
        record_reading(card, snapshot, judgement, settings)
    _print_losses(judgement.losses)
    print_advice(judgement.advice)
    if enemy is not None:
        from dota_draft.evaluation.figures import movers_figure

        movers_figure(judgement.advice, enemy).savefig(f"movers-{enemy}.png", dpi=150)
        print(f"\nWrote movers-{enemy}.png")
