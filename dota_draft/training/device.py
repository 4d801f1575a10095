"""Where a run trains, and in what precision."""

import shutil
import subprocess
import warnings
from functools import cache

import torch

from dota_draft.errors import UserError, unknown

ONE_DEVICE = "A run uses one device. To use several, train several runs at once: workers=N."
_REINSTALL = "Install a build of torch that suits the card and its driver: https://pytorch.org/get-started/locally/"


def choose_device(name: str) -> torch.device:
    """`auto` is the first card that works, or else the CPU."""
    if "," in name:
        raise UserError(ONE_DEVICE)
    if name == "cpu":
        return torch.device("cpu")
    cards = _cards()
    if name == "auto":
        return torch.device(next((card for card in cards if not _fault(card)), "cpu"))
    card = "cuda:0" if name == "cuda" else name
    if card not in cards:
        if name.startswith("cuda") and (reason := idle_gpu_note()):
            raise UserError(f"device={name} cannot be used. {reason}")
        raise unknown("device", name, ["auto", "cpu", "cuda", *cards] if cards else ["auto", "cpu"])
    if fault := _fault(card):
        raise UserError(f"device={name} cannot be used ({fault}). {_REINSTALL}")
    return torch.device(card)


def idle_gpu_note() -> str | None:
    """What a command says when this machine has an NVIDIA card and torch can use none."""
    if cards := _cards():
        if not all(_fault(card) for card in cards):
            return None
        return f"A GPU is present, but torch cannot use it ({_fault(cards[0])}). {_REINSTALL}"
    # A CUDA build that counts no card has had them hidden from it, by CUDA_VISIBLE_DEVICES or a scheduler.
    if torch.version.cuda is None and _driver_lists_a_card():
        return f"A GPU is present, but torch {torch.__version__} was built without CUDA. {_REINSTALL}"
    return None


def _cards() -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


@cache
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
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def generator_of(device: torch.device) -> torch.Generator:
    """The generator that dropout and augmentations draw from on `device`."""
    if device.type == "cuda":
        torch.cuda.init()
        return torch.cuda.default_generators[device.index]
    return torch.default_generator
