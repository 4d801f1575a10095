"""A cell: one arm with one seed, checked and ready to train, with the keys of its stages."""

import hashlib
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

import torch
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.data.selection import count_rows
from dota_draft.data.simulator import Simulation, choose_snapshot
from dota_draft.data.snapshot import Snapshot, Span, open_snapshot
from dota_draft.draft.dates import patches_between
from dota_draft.draft.masks import Mask
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import ancestor_of, check_ancestor, check_unseen, overlap_with
from dota_draft.models.augmented import architecture_of, augmented
from dota_draft.models.card import Ancestor, Card
from dota_draft.models.networks import build_network, load_enlarged, seeded
from dota_draft.models.pairwise import Pairwise
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.named_code import call_target, check_target, is_users, locate, target_names
from dota_draft.runs.config import RunConfig, Teaching, Training
from dota_draft.runs.keys import code_version, digest, named_files
from dota_draft.runs.keys.behaviour import first_steps, rehearse, sample_of
from dota_draft.runs.keys.source import shipped_version
from dota_draft.runs.measuring import Exam
from dota_draft.store.finding import find_model
from dota_draft.terminal import note
from dota_draft.training.device import choose_device, idle_gpu_note, trains_in_bfloat16
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.targets import Lesson, outcome
from dota_draft.words import as_words, key_of, section_of

MIN_TRAINING_MATCHES = 20

# From the settings `device` and `precision` to what they come to where the run will train.
Hardware = Callable[[str, str], tuple[str, str]]


@cache
def _say_if_a_gpu_is_idle() -> None:
    if reason := idle_gpu_note():
        note(reason)


def this_machine(device: str, precision: str) -> tuple[str, str]:
    chosen = choose_device(device)
    if device == "auto" and chosen.type == "cpu":
        _say_if_a_gpu_is_idle()
    resolved = "bfloat16" if trains_in_bfloat16(precision, chosen) else "float32"
    if device == "auto":  # plain `cuda` lets workers take the cards in turn
        device = chosen.type if not chosen.index else str(chosen)
    return device, resolved


@dataclass(frozen=True)
class Cell:
    config: RunConfig  # with stored snapshots' names, and no `auto`
    snapshot: Snapshot
    judged_on: Snapshot  # `eval_snapshot`, or the same
    parent: SavedModel | None  # `init_from`
    histories: tuple[SavedModel, ...] = ()  # for the teacher: `history`, and a parent that saw none of these matches

    def __getstate__(self) -> dict[str, object]:
        """With its keys, so that a worker stores the run where the command looks for it."""
        keys = ("key", "target_key", "code_version", "behaviour")
        return {name: getattr(self, name) for name in (*self.__dataclass_fields__, *keys)}

    @cached_property
    def rows(self) -> list[Span]:
        return self.config.selection.training_rows(self.snapshot)

    @property
    def matches(self) -> Matches:
        """Those that it trains on."""
        return self.snapshot.select(self.rows)

    @cached_property
    def table_size(self) -> int:
        return max([self.snapshot.matches.table_size(), *(len(model.hero_games) for model in self.earlier)])

    @property
    def earlier(self) -> list[SavedModel]:
        """Every model that it builds on."""
        if not self.parent:
            return list(self.histories)
        others = [model for model in self.histories if model.card.run_id != self.parent.card.run_id]
        return [self.parent, *others]

    @property
    def lineage(self) -> list[Ancestor]:
        return [*(ancestor for model in self.earlier for ancestor in model.card.lineage), self.ancestor]

    @cached_property
    def mask(self) -> Mask:
        with seeded(0):
            mask = call_target(self.config.mask, self.matches.trace_sides)
        if not isinstance(mask, Mask):
            raise UserError(f"{self.config.mask['_target_']} must return a dota_draft.draft.masks.Mask.")
        return mask

    @cached_property
    def ancestor(self) -> Ancestor:
        return ancestor_of(self.snapshot, self.config.selection)

    @property
    def own_exam(self) -> Exam:
        return Exam.own(self.snapshot.manifest.name, self.ancestor)

    @property
    def exam(self) -> Exam:
        """The matches that it is compared with other cells on."""
        return Exam.of(self.judged_on.manifest, self.config.eval_split) if self.config.eval_snapshot else self.own_exam

    @property
    def device_type(self) -> str:
        return self.config.device.partition(":")[0]

    @cached_property
    def code_version(self) -> str:
        """Of all the code that teaches and trains it, as it is written and loaded."""
        return digest(trainer_version(), self._teaching_version, code_version(*target_names(self._parts)))[:16]

    @cached_property
    def behaviour(self) -> str:
        """What the user's code in it reads and does. The same for every seed, and empty if it has no such code."""
        config, rehearsals = self.config, []
        if any(map(is_users, target_names([config.arch, config.augment, config.optimizer]))):
            training = self.snapshot.split("train")
            rehearsals.append(
                rehearse(config.arch["_target_"], lambda: first_steps(config, self.table_size, sample_of(training)))
            )
        if is_users(config.mask["_target_"]):
            rehearsals.append(
                rehearse(config.mask["_target_"], lambda: [self.mask.probabilities, self.mask.in_pick_order])
            )
        found = rehearsals, named_files(*self._parts), self._teaching_behaviour
        return digest(found)[:16] if any(found) else ""

    @cached_property
    def target_key(self) -> str:
        settings = self.config.section(Teaching) | {
            "init_from": self.parent and _fingerprint(self.parent),
            "history": list(map(_fingerprint, self.histories)),
            "patches": patches_between(*self.ancestor.start_times) if self.ancestor.start_times else [],
        }
        code = self._teaching_version, self._teaching_behaviour
        return digest(self.snapshot.manifest.hash, self.rows, self.table_size, settings, self.device_type, code)

    @cached_property
    def key(self) -> str:
        """The model's. It is equal for two cells that must train the same model."""
        settings = self.config.section(Training), self.config.selection.refit
        return digest(self.target_key, settings, self.code_version, self.behaviour)

    @property
    def _parts(self) -> list[dict[str, Any]]:
        config = self.config
        return [config.arch, config.mask, config.augment, config.optimizer, config.callbacks]

    @cached_property
    def _teaching_version(self) -> str:
        """Training on who won runs none of the target stage's code."""
        name = self.config.target["_target_"]
        return code_version(name) if locate(name) is outcome else code_version(name, "dota_draft.runs.target")

    @cached_property
    def _teaching_behaviour(self) -> list[Any]:
        target = self.config.target
        if not is_users(target["_target_"]):
            return []
        lesson = Lesson(sample_of(self.matches), self.table_size, torch.device("cpu"))
        return [rehearse(target["_target_"], lambda: [call_target(target, lesson).values]), named_files(target)]

    def changed(self, **settings: object) -> "Cell":
        return replace(self, config=replace(self.config, **settings))  # type: ignore[arg-type]


def new_network(config: RunConfig, heroes: int, parent: SavedModel | None) -> nn.Module:
    with seeded(config.seed):
        network = augmented(build_network(config.arch, heroes), config.augment)
    if parent and parent.card.config["augment"] == config.augment:
        load_enlarged(network, parent.network.state_dict())
    elif parent:
        load_enlarged(architecture_of(network), architecture_of(parent.network).state_dict())
    return network


def _fingerprint(model: SavedModel) -> str:
    """Of its weights too, since a model file can be edited and keep its run's id."""
    hashed = hashlib.sha256(model.card.run_id.encode())
    for _, weights in sorted(model.network.state_dict().items()):
        hashed.update(weights.detach().cpu().double().numpy().tobytes())
    return hashed.hexdigest()


def trainer_version() -> str:
    """Of the code that every cell trains with, whatever its architecture."""
    judging_and_teaching = ("runs.measuring", "runs.tags", "evaluation", "runs.target", "teacher")
    return shipped_version(["dota_draft.runs.stages._new_run"], without=judging_and_teaching)[:16]


@dataclass
class Planner:
    """Turns configs into cells, and raises for any mistake before a run exists. Its cells share what they open."""

    hardware: Hardware = this_machine
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    _models: dict[str, SavedModel] = field(default_factory=dict)
    _checked: set[str] = field(default_factory=set)

    def prepare(self, config: RunConfig) -> Cell:
        snapshot = self._open(choose_snapshot(config.snapshot, config.simulation))
        judged_on = self._open(choose_snapshot(config.eval_snapshot)) if config.eval_snapshot else snapshot
        device, precision = self.hardware(config.device, config.precision)
        config = replace(
            config,
            snapshot=snapshot.manifest.name,
            simulation=_simulation(config, snapshot),
            device=device,
            precision=precision,
            warm_start=_starts_warm(config),
        )
        cell = Cell(config, snapshot, judged_on, self._parent(config))
        return self.checked(replace(cell, histories=self._histories(cell)))

    def checked(self, cell: Cell) -> Cell:
        config = cell.config
        _check_sizes(cell)
        exams = cell.own_exam.identity, cell.exam.identity
        self._once(partial(_check_overlap, cell), exams, cell.rows, config.init_from, config.history)
        check_target(config.target, arguments=1)
        parts = config.arch, config.augment, config.optimizer, config.callbacks
        self._once(partial(_check_training, cell), parts, cell.table_size, config.init_from)
        _ = cell.mask, cell.key  # both run the user's code, which may raise
        return cell

    def _open(self, name: str) -> Snapshot:
        if name not in self.snapshots:
            self.snapshots[name] = open_snapshot(name)
        return self.snapshots[name]

    def _once(self, check: Callable[[], None], *facts: object) -> None:
        """A check that has passed covers every cell with the same facts."""
        if digest(*facts) not in self._checked:
            check()
            self._checked.add(digest(*facts))

    def _model(self, reference: str) -> SavedModel:
        if reference not in self._models:
            self._models[reference] = load_model(find_model(reference))
        return self._models[reference]

    def _parent(self, config: RunConfig) -> SavedModel | None:
        if not config.init_from:
            return None
        _check_same_shape(config, self._model(config.init_from).card)
        return self._model(config.init_from)

    def _histories(self, cell: Cell) -> tuple[SavedModel, ...]:
        """No match may count twice: a history that has seen the training matches would be trusted for its noise."""
        config = cell.config
        if locate(config.target.get("_target_", "")) is outcome:
            if config.history_names:
                raise UserError("history needs a teacher. Add recipe=best, recipe=quick or target=teacher.")
            return ()
        models = list(map(self._model, config.history_names))
        for name, model in zip(config.history_names, models, strict=True):
            if reason := overlap_with(model.card, cell.snapshot, cell.rows):
                raise UserError(
                    f"history={name} may have seen the training matches of '{config.snapshot}': {reason}. "
                    "Use matches played after its own; 'dota-draft update FILE' leaves the others out."
                )
        is_new = cell.parent and all(model.card.run_id != cell.parent.card.run_id for model in models)
        if cell.parent and is_new and not overlap_with(cell.parent.card, cell.snapshot, cell.rows):
            models.append(cell.parent)
        for one, other in combinations(models, 2):
            if {a.snapshot_hash for a in one.card.lineage} & {a.snapshot_hash for a in other.card.lineage}:
                raise UserError(
                    f"Models {one.card.run_id[:8]} and {other.card.run_id[:8]} learnt from the same snapshot, whose "
                    "matches would count twice. Keep the one that knows more."
                )
        return tuple(models)


def _check_overlap(cell: Cell) -> None:
    own, exam = cell.own_exam, cell.exam
    for model in cell.earlier:
        check_unseen(model.card, cell.snapshot, own.split, own.fold)
        check_unseen(model.card, cell.snapshot, "test")
        if cell.config.eval_snapshot:
            check_unseen(model.card, cell.judged_on, exam.split)
    if cell.config.eval_snapshot:
        check_ancestor(cell.ancestor, f"A model of '{cell.config.snapshot}'", cell.judged_on, exam.split)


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
    """A recipe's `warm_start` lapses with the parts that it needs. One that was typed must apply."""
    network = locate(config.arch.get("_target_", ""))
    has_tables = isinstance(network, type) and issubclass(network, Pairwise)
    possible = has_tables and locate(config.target.get("_target_", "")) is not outcome
    if config.warm_start and not possible and "warm_start" in map(key_of, config.overrides):
        raise UserError("warm_start=true needs target=teacher, and arch=pairwise or arch=hybrid to hold its weights.")
    return config.warm_start and possible


def _check_training(cell: Cell) -> None:
    """Only what the user chose is tried, since optimisers and Lightning each take a second to import."""
    config, network = cell.config, new_network(cell.config, cell.table_size, cell.parent)
    if "optimizer" in map(section_of, config.overrides):
        build_optimizers(config.optimizer, network, config.lr, config.weight_decay)
    if config.callbacks:
        from dota_draft.training.lightning import build_callbacks

        build_callbacks(config.callbacks)


def _check_sizes(cell: Cell) -> None:
    manifest = cell.snapshot.manifest
    if manifest.sizes["train"] < MIN_TRAINING_MATCHES or not count_rows([cell.own_exam.rows(cell.snapshot)]):
        raise UserError(f"Snapshot {manifest.label} is too small to train on. Ingest more matches.")
    if (count := count_rows(cell.rows)) < MIN_TRAINING_MATCHES:
        raise UserError(
            f"Only {count} matches of '{manifest.name}' are left to train on, and {MIN_TRAINING_MATCHES} are needed. "
            "Widen train_since, train_until or train_fraction."
        )


def _check_same_shape(config: RunConfig, card: Card) -> None:
    theirs = {key: value for key, value in card.config["arch"].items() if key not in ("dropout", "l2", "init")}
    if differing := {key: value for key, value in theirs.items() if config.arch.get(key) != value}:
        # Another architecture brings its own defaults, so then every setting is named.
        fixes = {"arch": card.config["choices"]["arch"]} if "_target_" in differing else {}
        fixes |= {f"arch.{key}": value for key, value in (theirs if fixes else differing).items() if key != "_target_"}
        raise UserError(f"init_from={config.init_from} has another architecture. Add: {shlex.join(as_words(fixes))}")
