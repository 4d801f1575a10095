"""What `device=auto` and `precision=auto` come to. Only the machine that trains can say, and a run's key holds both."""

from collections.abc import Callable
from functools import cache

from dota_draft.terminal import note
from dota_draft.training.device import check_device_name, choose_device, idle_gpu_note, trains_in_bfloat16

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
    return chosen.type if device == "auto" else device, resolved  # plain `cuda` lets workers take the cards in turn


def unknown_machine(device: str, precision: str) -> tuple[str, str]:
    """For checking a run that another machine will plan again. The cell's keys are not those of that run."""
    check_device_name(device)
    return "cpu", "float32"
