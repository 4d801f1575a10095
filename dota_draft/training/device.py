"""Where a run trains, and in what precision."""

import torch

from dota_draft.errors import UserError, unknown

ONE_DEVICE = "A run uses one device. To use several, train several runs at once: workers=N."


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count()
    choices = ["auto", "cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    if "," in name:
        raise UserError(ONE_DEVICE)
    if name not in choices:
        raise unknown("device", name, choices)
    return torch.device({"auto": "cuda:0" if gpus else "cpu", "cuda": "cuda:0"}.get(name, name))


def trains_in_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` uses bfloat16 only where the hardware multiplies it natively; emulation is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
