"""From a config to a cell. Every mistake is raised here, before a run exists."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

from dota_draft.data.selection import count_rows
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import Snapshot, open_snapshot
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import check_ancestor, check_unseen, overlap_with
from dota_draft.models.card import Card
from dota_draft.models.networks import fits_itself
from dota_draft.models.pairwise import Pairwise
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import check_target, locate
from dota_draft.runs.cell import Cell, new_network
from dota_draft.runs.config import RunConfig
from dota_draft.runs.hardware import Hardware, this_machine
from dota_draft.runs.keys import digest
from dota_draft.store.finding import find_model
from dota_draft.terminal import note
from dota_draft.training.batches import match_weights
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.targets import outcome, teacher
from dota_draft.trees.boosting import BoostedTrees, require_lightgbm
from dota_draft.words import as_words, key_of, listed, section_of

MIN_TRAINING_MATCHES = 20
# The options that an architecture that fits itself must leave at their defaults. Ignoring one would defeat its arm.
_PLAIN_CHOICES = {"optimizer": "adamw", "loss": "log_loss", "augment": "none", "callbacks": "none"}
_say_once = cache(note)


class Planner:
    """Its cells share the snapshots and models that it opens."""

    def __init__(self, hardware: Hardware = this_machine) -> None:
        self.hardware = cache(hardware)  # so that all of its cells agree, even if a card fills up meanwhile
        self.snapshots: dict[str, Snapshot] = {}
        self._model = cache(lambda name: load_model(find_model(name)))
        self._checked: set[str] = set()

    def prepare(self, config: RunConfig) -> Cell:
        """Settle what the config leaves open, such as the default snapshot and `device=auto`, and check it."""
        snapshot = self.snapshot(config.snapshot, config.simulation)
        eval_snapshot = self.snapshot(config.eval_snapshot) if config.eval_snapshot else snapshot
        device, precision = self.hardware(config.device, config.precision)
        config = replace(
            config,
            snapshot=snapshot.manifest.name,
            simulation=_simulation(config, snapshot),
            device=device,
            precision=precision,
            warm_start=_starts_warm(config),
        )
        if config.fits_itself:
            config = _without_unused_settings(config)
        parent = self._model(config.init_from) if config.init_from else None
        if parent and fits_itself(parent.network):
            raise UserError(
                f"init_from={config.init_from} fitted itself, so no training can start from its weights. "
                "Leave it out, or give it to a teacher as a history."
            )
        if parent:
            _check_same_shape(config, parent.card)
        cell = Cell(config, snapshot, eval_snapshot, parent)
        return self.checked(replace(cell, histories=self._histories(cell)))

    def checked(self, cell: Cell) -> Cell:
        config = cell.config
        _check_sizes(cell)
        eval_sets = cell.own_eval_set.identity, cell.eval_set.identity
        self._once(partial(_check_overlap, cell), eval_sets, cell.rows, config.init_from, config.history)
        check_target(config.target, arguments=1)
        check_target(config.loss, arguments=2)
        _check_weight(cell)
        parts = config.arch, config.augment, config.optimizer, config.callbacks, config.inputs, config.snapshot
        self._once(partial(_check_training, cell), parts, cell.table_size, config.init_from)
        _ = cell.mask, cell.key  # both run the user's code, which may raise
        for card in cell.members:
            _check_builds_on(cell, card)
        return cell

    def snapshot(self, name: str | None, simulation: Simulation | None = None) -> Snapshot:
        name = choose_snapshot(name, simulation)
        if name not in self.snapshots:
            self.snapshots[name] = open_snapshot(name)
        return self.snapshots[name]

    def _once(self, check: Callable[[], None], *facts: object) -> None:
        """A check that has passed covers every cell with the same facts."""
        if digest(*facts) not in self._checked:
            check()
            self._checked.add(digest(*facts))

    def _histories(self, cell: Cell) -> tuple[SavedModel, ...]:
        """The cell's histories. One that has seen the training matches is refused, since they would count twice."""
        config = cell.config
        if locate(config.target.get("_target_", "")) is outcome:
            if config.history_names:
                raise UserError("history needs a teacher. Add recipe=best, recipe=quick or target=teacher.")
            return ()
        models = list(map(self._model, config.history_names))
        for name, model in zip(config.history_names, models, strict=True):
            if reason := overlap_with(model.card, cell.snapshot, cell.ancestor):
                raise UserError(
                    f"history={name} may have seen the training matches of '{config.snapshot}': {reason}. "
                    "Use matches played after its own; 'dota-draft update FILE' leaves the others out."
                )
        is_new = cell.parent and all(model.card.run_id != cell.parent.card.run_id for model in models)
        if cell.parent and is_new and not overlap_with(cell.parent.card, cell.snapshot, cell.ancestor):
            models.append(cell.parent)
        for one, other in combinations(models, 2):
            if {a.snapshot_hash for a in one.card.lineage} & {a.snapshot_hash for a in other.card.lineage}:
                raise UserError(
                    f"Models {one.card.run_id[:8]} and {other.card.run_id[:8]} learnt from the same snapshot, whose "
                    "matches would count twice. Keep the one that knows more."
                )
        return tuple(models)


def _check_overlap(cell: Cell) -> None:
    for model in cell.earlier:
        _check_builds_on(cell, model.card)
    if cell.config.eval_snapshot:
        check_ancestor(cell.ancestor, f"A model of '{cell.config.snapshot}'", cell.eval_snapshot, cell.eval_set.split)


def _check_builds_on(cell: Cell, card: Card) -> None:
    """That model must have seen none of the matches that may judge the cell."""
    own = cell.own_eval_set
    check_unseen(card, cell.snapshot, own.split, own.fold)
    check_unseen(card, cell.snapshot, "test")
    if cell.config.eval_snapshot:
        check_unseen(card, cell.eval_snapshot, cell.eval_set.split)


def _without_unused_settings(config: RunConfig) -> RunConfig:
    """For an architecture that fits itself. Schedule settings are ignored, since a study may give them to all arms."""
    reason = f"arch={config.choices['arch']} fits itself, with no gradient steps"
    for group, plain in _PLAIN_CHOICES.items():
        if config.choices[group] != plain:
            raise UserError(f"{reason}, so it cannot take {group}={config.choices[group]}. Give it {group}={plain}.")
    if config.init_from:
        raise UserError(f"{reason}, so it cannot start from init_from={config.init_from}. Leave that out.")
    lapsed = [word for word in config.overrides if section_of(word) in config.unused]
    if typed := [word for word in lapsed if key_of(word) not in _PLAIN_CHOICES]:
        _say_once(f"{reason}, so it ignores {listed(typed)}. Its own settings are under arch.")
    return replace(
        config,
        choices={group: option for group, option in config.choices.items() if group not in config.unused},
        overrides=[word for word in config.overrides if word not in lapsed],
    )


def _simulation(config: RunConfig, snapshot: Snapshot) -> Simulation:
    stored = Simulation(**snapshot.manifest.simulation or {})
    given = [word for word in config.overrides if section_of(word) == "simulation"]
    if given and (not snapshot.manifest.simulation or config.simulation != stored):
        raise UserError(
            f"{given[0]} has no effect on the stored snapshot '{snapshot.manifest.name}'. "
            "Leave it out, or use snapshot=simulated."
        )
    return stored


def _starts_warm(config: RunConfig) -> bool:
    """A recipe's `warm_start` is dropped if it cannot apply. One that the user typed must apply."""
    network = locate(config.arch.get("_target_", ""))
    has_tables = isinstance(network, type) and issubclass(network, Pairwise)
    possible = has_tables and locate(config.target.get("_target_", "")) is not outcome
    if config.warm_start and not possible and "warm_start" in map(key_of, config.overrides):
        raise UserError("warm_start=true needs target=teacher, and arch=pairwise or arch=hybrid to hold its weights.")
    return config.warm_start and possible


def _check_training(cell: Cell) -> None:
    """Only what the user chose is tried, since optimisers and Lightning each take a second to import."""
    config, network = cell.config, new_network(cell.config, cell.table_size, cell.parent, cell.encodings)
    if isinstance(network, BoostedTrees):
        require_lightgbm()
    if "optimizer" in map(section_of, config.overrides):
        build_optimizers(config.optimizer, network, config.lr, config.weight_decay)
    if config.callbacks:
        from dota_draft.training.lightning import build_callbacks

        build_callbacks(config.callbacks)


def _check_weight(cell: Cell) -> None:
    if name := cell.config.weight:
        match_weights(cell.matches, name)
        if locate(cell.config.target["_target_"]) is teacher:
            raise UserError(
                f"weight={name} cannot go with a teacher, which counts every match alike. Add target=outcome."
            )


def _check_sizes(cell: Cell) -> None:
    manifest = cell.snapshot.manifest
    if manifest.sizes["train"] < MIN_TRAINING_MATCHES or not count_rows([cell.own_eval_set.rows(cell.snapshot)]):
        raise UserError(f"Snapshot {manifest.label} is too small to train on. Ingest more matches.")
    if (count := cell.ancestor.matches) < MIN_TRAINING_MATCHES:
        raise UserError(
            f"Only {count} matches of '{manifest.name}' are left to train on, and {MIN_TRAINING_MATCHES} are needed. "
            "Widen train_where, train_since, train_until or train_fraction."
        )


def _check_same_shape(config: RunConfig, card: Card) -> None:
    theirs = {key: value for key, value in card.config["arch"].items() if key not in ("dropout", "l2", "init")}
    if differing := {key: value for key, value in theirs.items() if config.arch.get(key) != value}:
        # Another architecture brings its own defaults, so then every setting is named.
        fixes = {"arch": card.config["choices"]["arch"]} if "_target_" in differing else {}
        fixes |= {f"arch.{key}": value for key, value in (theirs if fixes else differing).items() if key != "_target_"}
        raise UserError(f"init_from={config.init_from} has another architecture. Add: {shlex.join(as_words(fixes))}")
