"""A cell: one arm with one seed, checked and ready to train, with the keys of its stages."""

import hashlib
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import Snapshot, Span
from dota_draft.draft.dates import patches_between
from dota_draft.draft.masks import Mask
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import ancestor_of, trained_on
from dota_draft.models.augmented import architecture_of, augmented
from dota_draft.models.card import Ancestor, Card
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.models.inputs.fitting import fit_encodings, fit_inputs
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
from dota_draft.models.members import collecting_members
from dota_draft.models.networks import build_network, load_enlarged, seeded
from dota_draft.models.saved import SavedModel
from dota_draft.named_code import call_target, is_users, locate, target_names
from dota_draft.runs.config import RunConfig, Teaching, Training
from dota_draft.runs.keys import code_version, digest, named_files
from dota_draft.runs.keys.behaviour import NO_REHEARSAL, Rehearsal, rehearse, rehearse_training, sample_of
from dota_draft.runs.keys.source import shipped_version
from dota_draft.runs.measuring import EvalSet
from dota_draft.training.batches import match_weights
from dota_draft.training.targets import Lesson, outcome


@dataclass(frozen=True)
class Cell:
    config: RunConfig  # with stored snapshots' names, and no `auto`
    snapshot: Snapshot
    eval_snapshot: Snapshot  # the one that judges: `snapshot`, unless the config names another
    parent: SavedModel | None  # `init_from`
    histories: tuple[SavedModel, ...] = ()  # for the teacher: `history`, and a parent that saw none of these matches

    def __getstate__(self) -> dict[str, object]:
        """Pickle the keys too, so that a worker stores the run where the command looks for it."""
        keys = ("key", "target_key", "code_version", "behaviour", "column_digests", "members")
        return {name: getattr(self, name) for name in (*self.__dataclass_fields__, *keys)}

    @cached_property
    def rows(self) -> tuple[list[Span], str | None]:
        """Which rows train, in the form that keys use.

        A key covers the rows that `train_where` keeps, not its columns.
        """
        return self.config.selection.training_rows(self.snapshot), self.ancestor.kept_bits

    @property
    def matches(self) -> Matches:
        """The matches that it trains on."""
        return trained_on(self.ancestor, self.snapshot)

    @cached_property
    def twin(self) -> "Cell":
        """A refit's validation run: the same settings, with the validation and test splits held out."""
        return self.changed(selection=replace(self.config.selection, refit=False))

    @cached_property
    def table_size(self) -> int:
        return max([self.snapshot.matches.table_size(), *(len(model.hero_games) for model in self.earlier)])

    @property
    def earlier(self) -> list[SavedModel]:
        """Every model that it builds on."""
        if not self.parent:
            return list(self.histories)
        return [self.parent, *(model for model in self.histories if model.card.run_id != self.parent.card.run_id)]

    @property
    def lineage(self) -> list[Ancestor]:
        lineage = [ancestor for model in self.earlier for ancestor in model.card.lineage]
        for ancestor in (ancestor for card in self.members for ancestor in card.lineage):
            if ancestor not in (*lineage, self.ancestor):  # members have often trained on the same matches
                lineage.append(ancestor)
        return [*lineage, self.ancestor]

    @cached_property
    def members(self) -> list[Card]:
        """The cards of the saved models that the user's code opens or calls in its rehearsals."""
        return [*self._rehearsal.members, *self._teaching_rehearsal.members]

    @cached_property
    def mask(self) -> Mask:
        node = self.config.mask
        if "draft_format" in inspect.signature(locate(node["_target_"])).parameters:
            node = node | {"draft_format": self.snapshot.draft_format}
        with seeded(0):
            mask = call_target(node, self.matches.trace_sides)
        if not isinstance(mask, Mask):
            raise UserError(f"{self.config.mask['_target_']} must return a dota_draft.draft.masks.Mask.")
        return mask

    @cached_property
    def encodings(self) -> list[Encoding]:
        if not self.config.inputs:
            return []
        return fit_encodings(self.config.inputs, self.matches, self.table_size, self._earlier_inputs)

    @cached_property
    def inputs(self) -> Inputs:
        """The inputs, with their additive term fitted to who won, ignoring any weights."""
        return self.inputs_fitted_to(self.matches.radiant_win) if self.encodings else NO_INPUTS

    def inputs_fitted_to(self, labels: np.ndarray, weight: str | None = None) -> Inputs:
        matches = self.matches
        return fit_inputs(self.encodings, matches, labels, match_weights(matches, weight), self._earlier_inputs)

    @property
    def _earlier_inputs(self) -> Inputs:
        return self.parent.inputs if self.parent else NO_INPUTS

    @cached_property
    def column_digests(self) -> dict[str, str]:
        """Hashes of the columns that train the network. The snapshot's hash covers no column."""
        config = self.config
        return self._digests([*config.inputs, *filter(None, [config.weight]), *self._rehearsal.columns])

    def _digests(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.snapshot.matches.column(name).digest for name in sorted(names)}

    @cached_property
    def ancestor(self) -> Ancestor:
        return ancestor_of(self.snapshot, self.config.selection)

    @property
    def own_eval_set(self) -> EvalSet:
        return EvalSet.own(self.snapshot.manifest.name, self.ancestor)

    @property
    def eval_set(self) -> EvalSet:
        """The matches that it is compared with other cells on."""
        if self.config.eval_snapshot:
            return EvalSet.of(self.eval_snapshot.manifest, self.config.eval_split)
        return self.own_eval_set

    @property
    def device_type(self) -> str:
        return self.config.device.partition(":")[0]

    @cached_property
    def code_version(self) -> str:
        """The version of all the code that teaches and trains it, as written and as loaded."""
        return digest(trainer_version(), self._teaching_version, code_version(*target_names(self._parts)))[:16]

    @cached_property
    def behaviour(self) -> str:
        """What the user's code in it reads and does. The same for every seed, and empty if it has no such code."""
        config, rehearsals = self.config, [self._rehearsal.numbers] if self._rehearsal.numbers else []
        if is_users(config.mask["_target_"]):
            mask = self.mask
            rehearsals.append(rehearse(config.mask["_target_"], lambda: [mask.probabilities, mask.in_pick_order]))
        found = rehearsals, named_files(*self._parts), self._teaching_behaviour
        return digest(found)[:16] if any(found) else ""

    @cached_property
    def _rehearsal(self) -> Rehearsal:
        config = self.config
        if not any(map(is_users, target_names([config.arch, config.augment, config.optimizer, config.loss]))):
            return NO_REHEARSAL
        # Not even in a rehearsal is `fit` handed a held-out match.
        matches = self.matches if config.fits_itself else self.snapshot.split("train")
        return rehearse_training(config, self.table_size, sample_of(matches))

    @cached_property
    def target_key(self) -> str:
        settings = self.config.section(Teaching) | {
            "init_from": self.parent and _fingerprint(self.parent),
            "history": list(map(_fingerprint, self.histories)),
            "inputs": [sorted(set(self.config.inputs)), self._digests(self.teaching_columns)],
            "patches": patches_between(*self.ancestor.start_times) if self.ancestor.start_times else [],
            # A refit's teacher may start from its twin's.
            "twin": self.config.selection.refit and self.twin.config.selection.training_rows(self.snapshot),
        }
        code = self._teaching_version, self._teaching_behaviour
        return digest(self.snapshot.manifest.hash, self.rows, self.table_size, settings, self.device_type, code)

    @cached_property
    def key(self) -> str:
        """The model's cache key. It is equal for two cells that must train the same model."""
        settings = self.config.section(Training), self.config.selection.refit, self.snapshot.draft_format.as_dict()
        return digest(self.target_key, settings, self.column_digests, self.code_version, self.behaviour)

    @property
    def _parts(self) -> list[dict[str, Any]]:
        config = self.config
        return [config.arch, config.mask, config.augment, config.optimizer, config.loss, config.callbacks]

    @property
    def teaching_columns(self) -> list[str]:
        """A user's target is handed every column, and a rehearsal on a few matches may not show which it reads."""
        config = self.config
        handed = self.snapshot.matches.columns if is_users(config.target["_target_"]) else ()
        return [*config.inputs, *handed]

    @cached_property
    def _teaching_version(self) -> str:
        """Training on who won runs none of the target stage's code."""
        name = self.config.target["_target_"]
        return code_version(name) if locate(name) is outcome else code_version(name, "dota_draft.runs.target")

    @cached_property
    def _teaching_behaviour(self) -> list[Any]:
        numbers = self._teaching_rehearsal.numbers
        return [numbers, named_files(self.config.target)] if numbers else []

    @cached_property
    def _teaching_rehearsal(self) -> Rehearsal:
        target = self.config.target
        if not is_users(target["_target_"]):
            return NO_REHEARSAL
        lesson = Lesson(sample_of(self.matches), self.table_size, torch.device("cpu"))
        with collecting_members() as members:
            numbers = rehearse(target["_target_"], lambda: [call_target(target, lesson).values])
        return Rehearsal(numbers, [], list(members.values()))

    def changed(self, **settings: object) -> "Cell":
        return replace(self, config=replace(self.config, **settings))  # type: ignore[arg-type]


def new_network(
    config: RunConfig, heroes: int, parent: SavedModel | None, inputs: Sequence[Encoding] = ()
) -> nn.Module:
    with seeded(config.seed):
        network = augmented(build_network(config.arch, heroes, inputs), config.augment, inputs)
    if parent and parent.card.config["augment"] == config.augment:
        load_enlarged(network, parent.network.state_dict())
    elif parent:
        load_enlarged(architecture_of(network), architecture_of(parent.network).state_dict())
    return network


def _fingerprint(model: SavedModel) -> str:
    """It covers the weights too, since a model file can be edited and keep its run's id."""
    hashed = hashlib.sha256(model.card.run_id.encode())
    for _, weights in sorted(model.network.state_dict().items()):
        hashed.update(weights.detach().cpu().double().numpy().tobytes())
    return hashed.hexdigest()


def trainer_version() -> str:
    """The version of the code that every cell trains with, whatever its architecture."""
    judging_and_teaching = ("runs.measuring", "runs.tags", "evaluation", "runs.target", "teacher")
    return shipped_version(["dota_draft.runs.stages._run_stages"], without=judging_and_teaching)[:16]
