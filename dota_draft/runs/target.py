"""The target stage. A teacher is fitted once, kept in `mlruns/targets/`, and shared by every cell that asks for it."""

import json
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models.augmented import architecture_of
from dota_draft.models.networks import build_network, load_enlarged
from dota_draft.models.pairwise import Hybrid
from dota_draft.named_code import call_target
from dota_draft.training.targets import Labels, Lesson

if TYPE_CHECKING:
    from pathlib import Path

    from dota_draft.runs.cell import Cell
    from dota_draft.tracking.store import Store

TEACHER_SECONDS = "train/teacher_seconds"


def labels_for(cell: "Cell", store: "Store", device: torch.device) -> Labels:
    path = store.folder / "targets" / f"{cell.target_key}.safetensors"
    with torch.random.fork_rng(devices=[]), store.lock(cell.target_key):
        if stored := _read(path, cell.table_size):
            return stored
        labels = _teach(cell, device)
        if labels.values.dtype != bool:  # outcomes cost nothing to get again
            _write(path, labels)
        return labels


def _teach(cell: "Cell", device: torch.device) -> Labels:
    torch.manual_seed(0)
    earlier = None
    if cell.parent:
        earlier = build_network(cell.parent.card.config["arch"], cell.table_size)
        load_enlarged(earlier, architecture_of(cell.parent.network).state_dict())
    lesson, started = Lesson(cell.matches, cell.table_size, device, earlier), time.perf_counter()
    labels = call_target(cell.config.target, lesson)
    if not isinstance(labels, Labels) or np.shape(labels.values) != (len(lesson.matches),):
        raise UserError(f"{cell.config.target['_target_']} must return Labels with one value a training match.")
    if labels.values.dtype == bool:
        return labels
    return replace(labels, facts={**labels.facts, TEACHER_SECONDS: time.perf_counter() - started})


def _write(path: "Path", labels: Labels) -> None:
    weights = labels.teacher.state_dict() if labels.teacher else {}
    tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(
            save(tensors | {"labels": torch.tensor(labels.values)}, {"facts": json.dumps(labels.facts)})
        )


def _read(path: "Path", heroes: int) -> Labels | None:
    """None if it is absent or damaged: it can always be fitted again."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            facts = json.loads(file.metadata()["facts"])
    except (FileNotFoundError, SafetensorError):
        return None
    values, teacher = tensors.pop("labels").numpy(), None
    if tensors:
        teacher = Hybrid(heroes).requires_grad_(False)
        teacher.load_state_dict(tensors)
    return Labels(values, teacher, facts)
