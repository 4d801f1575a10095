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
from dota_draft.models.pairwise import Hybrid
from dota_draft.named_code import call_target
from dota_draft.runs.earlier import history_of
from dota_draft.training.targets import Labels, Lesson

if TYPE_CHECKING:
    from pathlib import Path

    from dota_draft.runs.cell import Cell
    from dota_draft.store.client import Store

TEACHER_SECONDS = "train/teacher_seconds"
_TABLE = "tables."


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
    torch.default_generator.manual_seed(0)
    started = time.perf_counter()
    histories = [history_of(model, cell.snapshot.manifest) for model in cell.histories]
    lesson = Lesson(cell.matches, cell.table_size, device, histories)
    labels = call_target(cell.config.target, lesson)
    if not isinstance(labels, Labels) or np.shape(labels.values) != (len(lesson.matches),):
        raise UserError(f"{cell.config.target['_target_']} must return Labels with one value a training match.")
    if labels.values.dtype == bool:
        return labels
    return replace(labels, facts={**labels.facts, TEACHER_SECONDS: time.perf_counter() - started})


def _write(path: "Path", labels: Labels) -> None:
    weights = labels.teacher.state_dict() if labels.teacher else {}
    tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
    tensors |= {_TABLE + name: torch.tensor(table) for name, table in labels.tables.items()}
    header = {"facts": json.dumps(labels.facts), "card": json.dumps(labels.card)}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors | {"labels": torch.tensor(labels.values)}, header))


def _read(path: "Path", heroes: int) -> Labels | None:
    """None if it is absent or damaged: it can always be fitted again."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            facts, card = (json.loads(file.metadata()[name]) for name in ("facts", "card"))
    except (FileNotFoundError, SafetensorError):
        return None
    values, teacher = tensors.pop("labels").numpy(), None
    tables = {name.removeprefix(_TABLE): tensors.pop(name).numpy() for name in list(tensors) if name.startswith(_TABLE)}
    if tensors:
        teacher = Hybrid(heroes).requires_grad_(False)
        teacher.load_state_dict(tensors)
    return Labels(values, teacher, facts, tables, card)
