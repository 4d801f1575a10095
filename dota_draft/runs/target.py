"""The target stage. A teacher is fitted once, kept in `mlruns/targets/`, and shared by every cell that asks for it.

All that a run does only because it has a teacher is here, so that it stays out of other runs' keys.
"""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.draft.formats import MODE_NOT_RECORDED, RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models.augmented import architecture_of
from dota_draft.models.members import using_only
from dota_draft.models.pairwise import Hybrid
from dota_draft.models.saved import SavedModel
from dota_draft.models.tables.uncertainty import Uncertainty
from dota_draft.named_code import call_target
from dota_draft.runs.cell import Cell
from dota_draft.runs.model import with_known_games
from dota_draft.store.client import Store
from dota_draft.store.paths import teacher_file
from dota_draft.teacher.handover import earlier_teammates, leaning_on, with_patch_counts, with_posterior
from dota_draft.teacher.history import History, age_of, by_patch, history_name, posterior_of
from dota_draft.teacher.posterior import Games, Posterior
from dota_draft.teacher.practice import with_made_up_lineups
from dota_draft.teacher.shrinkage import are_many
from dota_draft.training.device import keeping_to
from dota_draft.training.targets import Labels, Lesson, Teacher, Twin

TEACHER_SECONDS = "train/teacher_seconds"
Metrics = dict[str, float]


def labels_for(cell: Cell, store: Store, device: torch.device) -> tuple[Labels, Metrics]:
    """The cell's labels, and the metrics that every run on these labels logs."""
    path = teacher_file(cell.target_key)
    with torch.random.fork_rng(devices=[]), store.lock(cell.target_key):
        if stored := _read(path, cell.table_size):
            return stored
        twin, started = _twin(cell, store, device), time.perf_counter()
        labels = fresh_labels(cell, cell.matches, device, twin)
        if labels.values.dtype == bool:  # outcomes cost nothing to get again
            return labels, {}
        metrics = {TEACHER_SECONDS: time.perf_counter() - started}
        for name, kinds in labels.teacher.posterior.retention.items() if labels.teacher else ():
            metrics |= {f"history/{name}/{kind}": kept for kind, kept in kinds.items()}
        _write(path, labels, metrics)
        return labels, metrics


def _twin(cell: Cell, store: Store, device: torch.device) -> Twin | None:
    """What a large refit's teacher may start from. It is fitted if it is not stored, so no result depends on order."""
    if not cell.config.selection.refit or not are_many(cell.matches):
        return None
    teacher = labels_for(cell.twin, store, device)[0].teacher
    return Twin(teacher, cell.twin.matches) if teacher else None


def _last_start(history: SavedModel, cell: Cell) -> int | None:
    """When a history's matches end.

    None if they are of another kind of game, whose dates say nothing about closeness.
    """
    card, manifest = history.card, cell.snapshot.manifest
    modes = {mode.replace(MODE_NOT_RECORDED, RANKED_ALL_PICK) for mode in (card.mode, manifest.mode)}
    alike = len(modes) == 1 and card.own.simulated == manifest.is_simulated
    return card.own.last_start if alike else None


def fresh_labels(cell: Cell, matches: Matches, device: torch.device, twin: Twin | None = None) -> Labels:
    torch.default_generator.manual_seed(0)
    histories = [
        History(history_name(each.card), posterior_of(each), _last_start(each, cell)) for each in cell.histories
    ]
    lesson = Lesson(matches, cell.table_size, device, histories, cell.inputs, twin)
    with keeping_to(device.type), using_only(cell.members, cell.config.target["_target_"]):
        labels = call_target(cell.config.target, lesson)
    if not isinstance(labels, Labels) or np.shape(labels.values) != (len(lesson.matches),):
        raise UserError(f"{cell.config.target['_target_']} must return Labels with one value per training match.")
    return labels


def prepare_student(network: nn.Module, cell: Cell, labels: Labels) -> tuple[Matches, np.ndarray]:
    """Give it any warm start. Returns the line-ups to train on, made-up ones too, and their labels."""
    matches, teacher = cell.matches, labels.teacher
    if not teacher:
        if cell.config.warm_start:
            raise UserError(f"warm_start=true needs a teacher, and {cell.config.target['_target_']} gave none.")
        return matches, labels.values
    if name := cell.config.weight:
        raise UserError(f"weight={name} cannot go with a teacher, which counts every match alike. Leave it out.")
    if cell.config.warm_start:
        architecture_of(network).start_from(teacher.network)  # type: ignore[operator]
    known = teacher.posterior.terms.strength.any(0).numpy()
    teammates = earlier_teammates(teacher.posterior, matches, cell.histories)
    medals = [int(medal) for model in cell.histories for medal in np.flatnonzero(model.bracket_games) if medal]
    lineups = with_made_up_lineups(matches, known, cell.config.min_lineups, teammates, medals)
    if not len(made_up := lineups[len(matches) :]):
        return matches, labels.values
    return lineups, np.concatenate([labels.values, teacher.chances(made_up)])


def taught(model: SavedModel, cell: Cell, posterior: Posterior) -> SavedModel:
    """The trained student, with what it keeps of its teacher and of the histories."""
    model, matches = with_posterior(model, posterior), cell.matches
    if not posterior.retention:
        return model
    newest = by_patch(matches)[-1]
    model = with_known_games(model, cell.earlier, posterior.games.matches - len(newest))
    same_patch = [each for each in cell.histories if age_of(_last_start(each, cell), newest) == "same patch"]
    model = with_patch_counts(model, newest, same_patch)
    return leaning_on(cell.histories, model, posterior, matches) if cell.histories else model


def _write(path: Path, labels: Labels, metrics: Metrics) -> None:
    tables: dict[str, Any] = {"labels": labels.values}
    header = {"metrics": json.dumps(metrics)}
    if labels.teacher:
        posterior = labels.teacher.posterior
        tables |= labels.teacher.network.state_dict() | posterior.games._asdict() | vars(posterior.uncertainty)
        tables |= {"unexplained": posterior.unexplained, "settled": posterior.settled}
        header["posterior"] = json.dumps([posterior.patches, posterior.retention, posterior.reworked])
    tensors = {name: torch.as_tensor(table).contiguous() for name, table in tables.items() if table is not None}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, header))


def _read(path: Path, heroes: int) -> tuple[Labels, Metrics] | None:
    """None if it is absent or damaged: it can always be fitted again."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            header = {name: json.loads(text) for name, text in file.metadata().items()}
    except (FileNotFoundError, SafetensorError):
        return None
    labels = Labels(tensors.pop("labels").numpy())
    if tensors:
        games = Games(tensors.pop("heroes"), tensors.pop("pairs"))
        uncertainty = Uncertainty(tensors.pop("strength_variance").numpy(), tensors.pop("pair_error").numpy())
        unexplained, settled = tensors.pop("unexplained"), tensors.pop("settled", None)
        network = Hybrid(heroes).requires_grad_(False)
        network.load_state_dict(tensors)
        posterior = Posterior(network.taught, games, unexplained, settled, uncertainty, *header["posterior"])
        labels = replace(labels, teacher=Teacher(network, posterior))
    return labels, header["metrics"]
