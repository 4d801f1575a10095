"""Which of this machine's GPUs its workers can use, and how many workers each has room for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from joblib.externals.loky import ProcessPoolExecutor

from dota_draft.runs.hardware import this_machine
from dota_draft.training.device import cards_named, working_cards


@dataclass(frozen=True)
class Gpu:
    name: str  # as `device` takes it
    free_bytes: int
    is_exclusive: bool  # it admits one process at a time


def survey(device: str, precision: str) -> tuple[tuple[str, str], list[Gpu]]:
    """What `this_machine` says, and the cards that work.

    Trying a card holds it until the process ends, so two short-lived processes do the trying. The second tries while
    the first still holds the cards, which shows whether they can be shared.
    """
    if not cards_named(device):
        return this_machine(device, precision), []
    with _new_process() as first, _new_process() as second:
        second.submit(cards_named, device)  # so that both import at the same time
        hardware, free = first.submit(_try_cards, device, precision).result()
        shared = second.submit(_free_bytes, device).result()
    return hardware, [Gpu(name, free_bytes, name not in shared) for name, free_bytes in free.items()]


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, env={"PYTHONSAFEPATH": "1"})  # no module of the user's hides a library


def _try_cards(device: str, precision: str) -> tuple[tuple[str, str], dict[str, int]]:
    """Both steps run in one task, since loky replaces a process whose memory grows between tasks."""
    return this_machine(device, precision), _free_bytes(device)


def _free_bytes(device: str) -> dict[str, int]:
    return {card: torch.cuda.mem_get_info(card)[0] for card in working_cards(device)}


def seat_workers(gpus: Sequence[Gpu], workers: int, bytes_each: float) -> list[str]:
    """Give a card to as many workers as there is room for.

    They take the cards in turn, and any card holds at least one.
    """
    seats, taken = [], Counter[str]()
    for gpu in list(gpus) * workers:
        if not taken[gpu.name] or (not gpu.is_exclusive and (taken[gpu.name] + 1) * bytes_each <= gpu.free_bytes):
            taken[gpu.name] += 1
            seats.append(gpu.name)
    return seats[:workers]
