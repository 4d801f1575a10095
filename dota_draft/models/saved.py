"""The saved model: one safetensors file, with its JSON card in the header. It needs no snapshot and no MLflow."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from dota_draft.data.pairs import PairTables
from dota_draft.draft.boards import pack
from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models.augmented import augmented
from dota_draft.models.card import FORMAT, Card, opened_model
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.models.inputs.term import Effects, Inputs
from dota_draft.models.members import follow
from dota_draft.models.networks import build_network, load_weights, seeded
from dota_draft.models.scoring import NetworkScorer
from dota_draft.models.tables.game_length import GameLength
from dota_draft.models.tables.uncertainty import Uncertainty
from dota_draft.named_code import target_names

_PROBES = 64  # made-up boards whose logits are stored, to show on loading that the network's code is unchanged
_PROBE_TOLERANCE = 2e-4  # logits; far above what another processor's rounding gives


@dataclass(frozen=True)
class Evidence:
    """What a later teacher needs to build on this model's teacher. `teacher.posterior` describes each table."""

    hero_evidence: np.ndarray | None = None
    pair_evidence: np.ndarray | None = None
    unexplained: np.ndarray | None = None
    settled: np.ndarray | None = None


@dataclass(frozen=True)
class KnownGames:
    """A model's own games plus the equivalent games of the models that it builds on. None where those add nothing."""

    hero_games: np.ndarray | None = None
    bracket_games: np.ndarray | None = None
    teammate_games: np.ndarray | None = None


_TABLES = ("position_rates", "worth", "tier_list_lead")  # fields of a `SavedModel`, stored as "tables." and the name
# The file holds these fields as tensors named "tables.", a prefix, and each of the field's own.
_GROUPS: dict[str, tuple[type, str]] = {
    "game_length": (GameLength, "length_"),
    "uncertainty": (Uncertainty, ""),
    "evidence": (Evidence, ""),
    "known": (KnownGames, ""),
    "patch_pairs": (PairTables, "patch_counts."),
}


@dataclass(frozen=True)
class SavedModel:
    network: nn.Module
    pairs: PairTables  # counted on the matches that it trained on
    card: Card
    position_rates: np.ndarray | None = None  # (BRACKETS, 5, size): each position's distribution over heroes
    # Its advice's record against a tier list: the lead in points, then the two ends of the 95% interval.
    worth: np.ndarray | None = None  # (2, 3): over all five picks, and at the last
    # (3,): the replay score's lead, which older models stored instead of `worth`.
    tier_list_lead: np.ndarray | None = None
    game_length: GameLength | None = None
    uncertainty: Uncertainty | None = None
    evidence: Evidence = Evidence()
    known: KnownGames = KnownGames()
    patch_pairs: PairTables | None = None  # `patch_counts`, where they differ from `pairs`
    input_effects: Mapping[str, Effects] = field(default_factory=dict)  # of the inputs that the network does not name

    @property
    def inputs(self) -> Inputs:
        return Inputs(_encodings(self.card), self.input_effects)

    @cached_property
    def hero_games(self) -> np.ndarray:
        """The games known of each hero. The model can score the heroes that have any."""
        return self.pairs.hero_games if self.known.hero_games is None else self.known.hero_games

    @property
    def bracket_games(self) -> np.ndarray:
        return self.pairs.bracket_games if self.known.bracket_games is None else self.known.bracket_games

    @property
    def teammate_games(self) -> np.ndarray:
        return self.pairs.teammate_games if self.known.teammate_games is None else self.known.teammate_games

    @property
    def patch_counts(self) -> PairTables:
        """The pair counts of the model's patch, including the matches of earlier models of that patch."""
        return self.patch_pairs or self.pairs

    @cached_property
    def score(self) -> NetworkScorer:
        return NetworkScorer(self.network, self.hero_games, self.bracket_games, self.inputs)

    def save(self, path: Path) -> None:
        tensors = {f"network.{name}": t.detach().cpu().clone() for name, t in self.network.state_dict().items()}
        tensors |= {f"pairs.{name}": torch.from_numpy(_narrowed(table)) for name, table in asdict(self.pairs).items()}
        tensors |= {f"tables.{name}": torch.tensor(table) for name, table in _tables_of(self).items()}
        for name, effects in self.input_effects.items():
            tensors |= {f"inputs.{name}/{kind}": table for kind, table in effects.items()}
        boards, brackets = _probe_boards(self.pairs)
        tensors |= {"probe.boards": boards, "probe.brackets": brackets, "probe.logits": self.score(boards, brackets)}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        card = json.dumps(asdict(self.card))
        with replacing(path) as scratch:
            scratch.write_bytes(save(tensors, {"format": str(FORMAT), "card": card, "sha256": _digest(card, tensors)}))


def _encodings(card: Card) -> list[Encoding]:
    return [Encoding(**stored) for stored in card.inputs]


def _tables_of(model: SavedModel) -> dict[str, np.ndarray]:
    tables = {name: getattr(model, name) for name in _TABLES}
    for name, (_, prefix) in _GROUPS.items():
        if group := getattr(model, name):
            tables |= {prefix + part: table for part, table in vars(group).items()}
    return {name: table for name, table in tables.items() if table is not None}


def _fields_from(tables: Mapping[str, np.ndarray]) -> dict[str, Any]:
    found: dict[str, Any] = {name: tables.get(name) for name in _TABLES}
    for name, (group, prefix) in _GROUPS.items():
        if parts := {part.name: tables[prefix + part.name] for part in fields(group) if prefix + part.name in tables}:
            found[name] = group(**parts)
    return found


def _narrowed(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.int16 if counts.max() <= np.iinfo(np.int16).max else np.int32)


def _probe_boards(pairs: PairTables) -> tuple[Tensor, Tensor]:
    """Random boards, from empty to full, of the heroes and brackets that have training games."""
    random, heroes = np.random.default_rng(0), np.flatnonzero(pairs.hero_games)
    lineups = np.array([random.choice(heroes, 10, replace=False) for _ in range(_PROBES)])
    visible = random.random(lineups.shape) < np.linspace(0, 1, _PROBES)[:, None]
    brackets = random.choice(np.flatnonzero(pairs.bracket_games), _PROBES)
    return pack(torch.from_numpy(lineups * visible)), torch.from_numpy(brackets)


def _digest(card: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def holds_weights_of(path: Path, model: SavedModel) -> bool:
    weights = {f"network.{name}": tensor.cpu() for name, tensor in model.network.state_dict().items()}
    with opened_model(path, "pt") as file:
        stored = set(file.keys())
        return all(name in stored and torch.equal(file.get_tensor(name), tensor) for name, tensor in weights.items())


def _part(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _changed_code(card: Card, symptom: str) -> UserError:
    named = " or ".join(target_names([card.config["arch"], card.config["augment"]]))
    return UserError(
        f"The code behind {named} has changed since model {card.run_id[:8]} was saved: "
        f"{symptom}. Restore that code and whatever it imports, or train again."
    )


def load_model(path: Path) -> SavedModel:
    with opened_model(path, "pt") as file:
        # Copies, because a tensor that stays mapped changes when its file is written over.
        header, tensors = file.metadata(), {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _digest(header["card"], tensors) != header["sha256"]:
            raise ValueError("its contents do not match its hash")
        card = Card.from_dict(json.loads(header["card"]))
        pairs = PairTables(**{name: table.long().numpy() for name, table in _part(tensors, "pairs.").items()})
        encodings = _encodings(card)
        with seeded(card.config.get("seed", 0)):
            network = build_network(card.config["arch"], len(pairs.enemy_games), encodings)
            network = augmented(network, card.config["augment"], encodings)
    try:
        load_weights(network, _part(tensors, "network."))
    except RuntimeError:
        raise _changed_code(card, "the weights no longer fit it") from None
    tables = {name: table.numpy() for name, table in _part(tensors, "tables.").items()}
    effects = {each.name: _part(tensors, f"inputs.{each.name}/") for each in encodings}
    model = SavedModel(network.eval(), pairs, card, input_effects=effects, **_fields_from(tables))
    if probe := _part(tensors, "probe."):
        logits = model.score(probe["boards"], probe["brackets"])
        if not torch.allclose(logits, probe["logits"], _PROBE_TOLERANCE, _PROBE_TOLERANCE, equal_nan=True):
            raise _changed_code(card, "it gives other answers on the boards stored with the model")
    follow(network, card)
    return model
