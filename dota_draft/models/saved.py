"""The saved model: one safetensors file, with its JSON card in the header. It needs no snapshot and no MLflow."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from dota_draft.data.pairs import PairTables
from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models.card import Card
from dota_draft.models.networks import build_network
from dota_draft.models.scoring import NetworkScorer

FORMAT = 1


@dataclass(frozen=True)
class SavedModel:
    network: nn.Module
    pairs: PairTables  # counted on the matches that it trained on
    card: Card

    @cached_property
    def score(self) -> NetworkScorer:
        return NetworkScorer(self.network, self.pairs.hero_games, self.pairs.bracket_games)

    def save(self, path: Path) -> None:
        tensors = {f"network.{name}": t.detach().cpu().clone() for name, t in self.network.state_dict().items()}
        tensors |= {f"pairs.{name}": torch.from_numpy(table).int() for name, table in asdict(self.pairs).items()}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        card = json.dumps(asdict(self.card))
        with replacing(path) as scratch:
            scratch.write_bytes(save(tensors, {"format": str(FORMAT), "card": card, "sha256": _digest(card, tensors)}))


def _digest(card: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            if int(file.metadata()["format"]) > FORMAT:
                raise UserError(f"The model {path} was saved by a newer dota-draft. Upgrade to read it.")
            yield file
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(
            f"{path} is damaged or is not a model ({reason}). Export it again, or if it is under mlruns/models/, "
            "delete it and name its run, which fetches MLflow's copy."
        ) from None


def read_card(path: Path) -> Card:
    """The card alone, without reading or checking the weights."""
    with _opened(path) as file:
        return Card.from_dict(json.loads(file.metadata()["card"]))


def load_model(path: Path) -> SavedModel:
    with _opened(path) as file:
        header, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(header["card"], tensors) != header["sha256"]:
            raise ValueError("its contents do not match its hash")
        card = Card.from_dict(json.loads(header["card"]))
        pairs = PairTables(
            **{table.name: tensors.pop(f"pairs.{table.name}").long().numpy() for table in fields(PairTables)}
        )
        network = build_network(card.config["arch"], len(pairs.enemy_games))
        network.load_state_dict({name.removeprefix("network."): tensor for name, tensor in tensors.items()})
    return SavedModel(network.eval(), pairs, card)
