"""One arm from config to a FINISHED run: train, judge, save."""

import json
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml
from mlflow.entities import Run

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import Snapshot, open_snapshot
from dota_draft.draft.masks import Mask
from dota_draft.draft.patches import patches_between
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import curve_losses
from dota_draft.evaluation.overlap import ancestor_of, check_unseen, trained_on
from dota_draft.home import searched_recipe
from dota_draft.models.card import Card
from dota_draft.models.networks import build_network, call_target, check_target, load_enlarged
from dota_draft.models.saved import SavedModel, load_model, read_card
from dota_draft.terminal import note, progress_bar
from dota_draft.tracking import provenance
from dota_draft.tracking.config import RunConfig
from dota_draft.tracking.finding import MODEL_ARTIFACT, find_model, local_model
from dota_draft.tracking.judging import judge, store_figures, store_judgement
from dota_draft.tracking.run import ActiveRun, Stopped, close_dead_runs, tracked_run
from dota_draft.tracking.store import Store, open_store, store_errors
from dota_draft.training.device import choose_device

MIN_TRAINING_MATCHES = 20
OnEpoch = Callable[[int, dict[str, float]], None]


@dataclass(frozen=True)
class Arm:
    """A config that has passed every check that needs no training."""

    config: RunConfig  # with the stored snapshot's name
    snapshot: Snapshot
    mask: Mask
    parent: SavedModel | None  # init_from

    @property
    def key(self) -> str:
        config = replace(self.config, init_from=self.parent.card.run_id if self.parent else None)
        return provenance.cell_key(config, self.snapshot.manifest.hash)

    @cached_property
    def table_size(self) -> int:
        return max(self.snapshot.matches.table_size(), len(self.parent.pairs.hero_games) if self.parent else 0)

    def new_network(self) -> torch.nn.Module:
        torch.manual_seed(self.config.seed)
        network = build_network(self.config.arch, self.table_size)
        if self.parent:
            load_enlarged(network, self.parent.network.state_dict())
        return network


@dataclass(frozen=True)
class Result:
    run_id: str
    name: str
    metrics: dict[str, float]


def prepare(config: RunConfig, opened: dict[str, Snapshot] | None = None) -> Arm:
    """Raise for any mistake in `config` before a run exists. `opened` shares snapshots between the arms of a grid."""
    opened, name = {} if opened is None else opened, choose_snapshot(config.snapshot, config.simulation)
    snapshot = opened[name] = opened.get(name) or open_snapshot(name)
    manifest = snapshot.manifest
    if manifest.sizes["train"] < MIN_TRAINING_MATCHES or not manifest.sizes["val"]:
        raise UserError(f"Snapshot {manifest.label} is too small to train on. Ingest more matches.")
    config = replace(config, snapshot=name, simulation=Simulation(**(manifest.simulation or {})))
    choose_device(config.device)
    parent = load_model(find_model(config.init_from)) if config.init_from else None
    if parent:
        _check_same_shape(config, parent.card)
        for split in ("val", "test"):
            check_unseen(parent.card, snapshot, split)
    arm = _arm(config, snapshot, parent)
    arm.new_network()
    check_target(config.target, arguments=4)
    return arm


def _arm(config: RunConfig, snapshot: Snapshot, parent: SavedModel | None) -> Arm:
    return Arm(config, snapshot, call_target(config.mask, trained_on(snapshot, config.refit).trace_sides), parent)


def _check_same_shape(config: RunConfig, card: Card) -> None:
    theirs = {key: value for key, value in card.config["arch"].items() if key not in ("dropout", "l2")}
    if differing := [key for key, value in theirs.items() if config.arch.get(key) != value]:
        fixes = [
            f"arch={card.config['choices']['arch']}" if k == "_target_" else f"arch.{k}={theirs[k]}" for k in differing
        ]
        raise UserError(f"init_from={config.init_from} has another architecture. Add: {' '.join(fixes)}")


def result_of(run: Run) -> Result:
    return Result(run.info.run_id, run.info.run_name, run.data.metrics)


def train_arm(arm: Arm, reuse: bool, tags: Mapping[str, str] | None = None, on_epoch: OnEpoch | None = None) -> Result:
    """Carry on an interrupted run of this cell, or start one. With `reuse`, a finished run is returned as it is.

    `on_epoch(epoch, curve values)` may raise `Stopped`.
    """
    judged = None
    if arm.config.refit:  # a refit cannot be judged, so it quotes the same recipe fitted on the training split
        twin = _arm(replace(arm.config, refit=False), arm.snapshot, arm.parent)
        own = {name: value for name, value in (tags or {}).items() if name != "place"}  # its lock is held here
        judged = read_card(find_model(train_arm(twin, True, own).run_id))
    store, key = open_store(), arm.key
    with store_errors():
        close_dead_runs(store)  # before taking the lock, which would make this cell's dead run look alive
    with store_errors(), store.waiting_for(key, f"training {arm.config.run_name}") as waited:
        earlier = store.runs_of(key)
        finished = [run for run in earlier if run.info.status == "FINISHED"]
        if finished and (reuse or waited):
            return result_of(finished[0])
        resume = earlier[0].info.run_id if earlier and earlier[0].info.status != "FINISHED" else None
        name, params = arm.config.run_name, provenance.parameters(arm.config)
        with tracked_run(store, key, name, params, {**_tags(arm), **(tags or {})}, resume) as run:
            note(f"{'Resuming' if resume else 'Training'} {name} as run {run.id[:8]}")
            _train(arm, store, run, judged, on_epoch)
        store.checkpoint(run.id).unlink(missing_ok=True)
        return result_of(store.client.get_run(run.id))


def _tags(arm: Arm) -> dict[str, str]:
    config, manifest = arm.config, arm.snapshot.manifest
    return provenance.environment(choose_device(config.device)) | {
        "kind": "train",
        "command": provenance.repeat_command(config, simulated=manifest.simulation is not None),
        "code_version": provenance.code_version(config),
        "snapshot_hash": manifest.hash,
        "simulated": str(manifest.simulation is not None).lower(),
        "mask_source": arm.mask.source,
        "test_split_read": "trained on it (refit)" if config.refit else "no",
        **({"chosen_on": "validation"} if searched_recipe(config.choices["recipe"]).exists() else {}),
    }


def _untrained_model(arm: Arm, run_id: str) -> SavedModel:
    config, manifest = arm.config, arm.snapshot.manifest
    matches, own = trained_on(arm.snapshot, config.refit), ancestor_of(arm.snapshot, config.refit)
    card = Card(
        run_id=run_id,
        run_name=config.run_name,
        config=asdict(config),
        snapshot=manifest.name,
        mode=manifest.mode,
        matches=len(matches),
        radiant_rate=float(matches.radiant_win.mean()),
        patches=patches_between(*own.start_times) if own.start_times else [],
        snapshot_created=manifest.created,
        snapshot_last_start=manifest.last_start,
        val_log_loss={},
        worse_than_constant=[],
        lineage=[*(arm.parent.card.lineage if arm.parent else []), own],
    )
    return SavedModel(arm.new_network(), count_pairs(matches, arm.table_size), card)


def _train(arm: Arm, store: Store, run: ActiveRun, judged: Card | None, on_epoch: OnEpoch | None) -> None:
    from dota_draft.training.fit import Watch, fit  # Lightning is slow to import, and a finished study needs none
    from dota_draft.training.module import TrainingFailed

    config, device = arm.config, choose_device(arm.config.device)
    matches, checkpoint = trained_on(arm.snapshot, config.refit), store.checkpoint(run.id)
    store.client.log_text(run.id, yaml.safe_dump(asdict(config), sort_keys=False), "config.yaml")
    seconds: list[float] = []  # of the teacher and of each epoch, those before an interruption too

    def log_epoch(epoch: int, values: dict[str, float]) -> None:
        run.log_metrics(values, epoch)
        seconds.append(len(matches) / values["train/matches_per_s"])
        if on_epoch:
            on_epoch(epoch, values)

    model = _untrained_model(arm, run.id)
    # Three curves on a twenty-fifth of an epoch's matches cost well under a fifth of that epoch.
    curve_matches = min(max(len(matches) // 25, 200), 50_000)
    curves: Any = dict if judged else curve_losses(model.score, arm.snapshot.split("val"), arm.mask, curve_matches)
    started = time.perf_counter()
    with progress_bar() as bar:
        task = bar.add_task(config.run_name, total=None)
        target = call_target(config.target, model.network, matches, config, device)
        seconds.append(time.perf_counter() - started)
        watch = Watch(curves, log_epoch, lambda done, total: bar.update(task, completed=done, total=total), checkpoint)
        try:
            fit(model.network, matches, target, arm.mask, config, device, watch)
        except (Stopped, TrainingFailed):  # carrying on would end the same way
            checkpoint.unlink(missing_ok=True)
            raise
    run.log_metrics({"train/seconds": sum(seconds)})

    if judged:
        losses, worse = judged.val_log_loss, judged.worse_than_constant
        run.set_tags({"refit_of": judged.run_id, "evaluable": f"not on {config.snapshot}"})
    else:
        judgement = judge(model, arm.snapshot, "val", config.diagnostics)
        store_judgement(store.client, run.id, judgement)
        store_figures(store.client, run.id, judgement.advice)
        losses, worse = judgement.losses.means(), judgement.losses.worse_than_constant()
    model = replace(model, card=replace(model.card, val_log_loss=losses, worse_than_constant=worse))
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / MODEL_ARTIFACT)
        (Path(folder) / "model.json").write_text(json.dumps(asdict(model.card), indent=2), encoding="utf-8")
        store.client.log_artifacts(run.id, folder)
    model.save(local_model(run.id))
