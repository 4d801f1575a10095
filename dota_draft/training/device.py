"""Where a run trains, and in what precision."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from dota_draft.errors import UserError, unknown
from dota_draft.models.layers import onednn_dtypes

ONE_DEVICE = "A run uses one device. To use several, train several runs at once: workers=N."
_REINSTALL = "Install a build of torch that suits the card and its driver: https://pytorch.org/get-started/locally/"
_TAKEN = re.compile("out of memory|busy or unavailable|ALLOC_FAILED")  # the card is full, or in exclusive mode


def check_device_name(name: str) -> None:
    """Whether it could name a device on some machine."""
    if "," in name:
        raise UserError(ONE_DEVICE)
    if name == "mps":
        raise UserError("device=mps is not supported. Apple silicon trains on its CPU: leave device out.")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])


def choose_device(name: str) -> torch.device:
    """`cuda` is the first card that works, and `auto` is that or else the CPU. No later card is touched."""
    check_device_name(name)
    if card := next(working_cards(name), None):
        return torch.device(card)
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    if reason := idle_gpu_note(name):
        raise UserError(f"device={name} cannot be used. {reason}")
    raise UserError(f"device={name} is not on this machine. It has: {', '.join(['cpu', *cards_named('cuda')])}.")


def cards_named(name: str) -> list[str]:
    """The visible cards that the setting `device` allows. Counting them opens none."""
    if name == "cpu":
        return []
    with warnings.catch_warnings(action="ignore"):
        cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [card for card in cards if name in ("auto", "cuda", card)]


def working_cards(name: str) -> Iterator[str]:
    """Trying a card opens a context on it, which takes some of its memory for as long as this process lives."""
    return (card for card in cards_named(name) if not _fault(card))


def idle_gpu_note(name: str = "auto") -> str | None:
    """What a command says when this machine has an NVIDIA card, and torch can use none that `name` allows."""
    if cards := cards_named(name):
        if any(working_cards(name)):
            return None
        fault = _fault(cards[0]) or ""
        advice = "Another program holds it or its memory: see nvidia-smi." if _TAKEN.search(fault) else _REINSTALL
        return f"A GPU is present, but torch cannot use it ({fault}). {advice}"
    # A CUDA build that counts no card has had them hidden from it, by CUDA_VISIBLE_DEVICES or a scheduler.
    if torch.version.cuda is None and os.environ.get("CUDA_VISIBLE_DEVICES") != "" and _driver_lists_a_card():
        return f"A GPU is present, but torch {torch.__version__} was built without CUDA. {_REINSTALL}"
    return None


def _fault(card: str) -> str | None:
    """Why a visible card cannot compute, if it cannot. An old driver or architecture shows only when a kernel runs."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=card)
            (ones @ ones).sum().item()
    except Exception as error:  # torch raises RuntimeError, AssertionError or DeferredCudaCallError
        return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
    return None


@cache
def _driver_lists_a_card() -> bool:
    if not (program := shutil.which("nvidia-smi")):
        return False
    try:
        return subprocess.run([program, "-L"], capture_output=True, timeout=5).stdout.startswith(b"GPU")
    except (OSError, subprocess.TimeoutExpired):
        return False


def trains_in_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` uses bfloat16 only where the hardware multiplies it natively; emulation is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)  # Ampere
    return torch.cpu.get_capabilities().get("avx512_bf16", False) and torch.bfloat16 in onednn_dtypes()


def _no_cuda() -> bool:
    return False


@contextmanager
def without_cuda() -> Iterator[None]:
    """For training on the CPU. Lightning and torch's optimisers start CUDA whenever torch says that it is available.

    That fails with an old driver, and takes the memory of a healthy card. `CUDA_VISIBLE_DEVICES` is no way round it:
    CUDA reads that once, so the cards would stay hidden from the caller.
    """
    is_available, torch.cuda.is_available = torch.cuda.is_available, _no_cuda
    try:
        yield
    finally:
        if is_available is not _no_cuda:  # else an outer call, perhaps in another thread, puts it back
            torch.cuda.is_available = is_available


def keeping_to(device_type: str) -> AbstractContextManager[None]:
    """For a user's code that may step an optimiser of its own."""
    return without_cuda() if device_type == "cpu" else nullcontext()


def generator_of(device: torch.device) -> torch.Generator:
    """The generator that dropout and augmentations draw from on `device`."""
    if device.type == "cuda":
        torch.cuda.init()
        return torch.cuda.default_generators[device.index]
    return torch.default_generator
