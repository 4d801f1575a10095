"""The CUDA path in one command: agreement with the CPU, a resumed run, speed against stock, and one large epoch.

It needs only torch, Lightning, NumPy and safetensors. Without a card it rehearses each part at a tiny size on the CPU.
"""

import argparse
import copy
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import stock_stack
import torch
import torch.nn.functional as F
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.draft.boards import pack
from dota_draft.models.linear import Linear
from dota_draft.models.pairwise import Hybrid
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.training.device import choose_device, idle_gpu_note
from dota_draft.training.fit import Watch, fit
from dota_draft.training.settings import FitSettings

NETWORKS = {
    "transformer": lambda dropout=0.0: SlotTransformer(201, dropout=dropout),
    "set": lambda: SetEncoder(201),
    "linear": lambda: Linear(201),
    "hybrid": lambda: Hybrid(201),
}
RECIPE = FitSettings(0, 3, None, 2048, 0.002, 0.01, 0.1, "cosine", 1.0, "auto")
UNIFORM = masks.uniform(np.empty(0))
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Size:
    checked_matches: int
    timed_steps: int
    batch_sizes: tuple[int, ...]
    large_epoch: int
    compiler: str


FULL = Size(100_000, 200, (2048, 8192), 27_700_000, "inductor")
REHEARSAL = Size(4096, 2, (256,), 20_000, "eager")


def made_up(count: int) -> Matches:
    """Random line-ups whose outcomes follow their heroes' strengths. Beyond a million, line-ups repeat."""
    torch.manual_seed(0)
    lineups = pack(torch.rand(min(count, 1_000_000), 127).topk(10).indices + 1)
    strengths = (0.2 * torch.randn(128))[lineups]
    chance = (strengths[:, :5].sum(1) - strengths[:, 5:].sum(1)).sigmoid()
    rows, unknown = torch.arange(count) % len(lineups), np.zeros(count, np.int64)
    won, bracket = torch.rand(count) < chance[rows], torch.randint(8, (count,), dtype=torch.uint8)
    none = unknown[:0]
    return Matches(lineups.short()[rows].numpy(), won.numpy(), bracket.numpy(), unknown, unknown, unknown, none, none)


def train(network: nn.Module, matches: Matches, recipe: FitSettings, device: torch.device, watch: Watch | None = None):
    """A trained copy, on the CPU."""
    network = copy.deepcopy(network)
    fit(network, matches, matches.radiant_win, UNIFORM, recipe, device, watch)
    return network.cpu()


@torch.no_grad()
def log_loss(network: nn.Module, matches: Matches, device: torch.device = CPU) -> float:
    columns = (matches.heroes, matches.bracket, matches.radiant_win)
    heroes, bracket, won = (torch.from_numpy(column[:8192]).to(device) for column in columns)
    logits = copy.deepcopy(network).to(device)(heroes.long(), bracket.long())
    return float(F.binary_cross_entropy_with_logits(logits.double(), won.double()))


def check_agreement(matches: Matches, device: torch.device) -> bool:
    """The two devices draw different masks, so trained models agree only as two seeds do."""
    print("\nLog loss: trained on the CPU; the same weights scored on the device; trained on the device")
    agreed = True
    for name, build in NETWORKS.items():
        network = build()
        on_cpu = train(network, matches, RECIPE, CPU)
        reference, scored = log_loss(on_cpu, matches), log_loss(on_cpu, matches, device)
        trained = log_loss(train(network, matches, RECIPE, device), matches)
        agrees = abs(scored - reference) < 0.00002 and abs(trained - reference) < 0.005
        print(f"  {name}: {reference:.5f}; {scored:.5f}; {trained:.5f}: {'agree' if agrees else 'DISAGREE'}")
        agreed &= agrees
    return agreed


def check_resuming(matches: Matches, device: torch.device) -> bool:
    def kill(epoch: int, values: dict[str, float]) -> None:
        if epoch == 2:
            raise InterruptedError

    network = NETWORKS["transformer"](dropout=0.1)
    with tempfile.TemporaryDirectory() as folder, mock.patch("dota_draft.training.fit.CHECKPOINT_SECONDS", 0):
        checkpoint = Path(folder) / "run.ckpt"
        try:
            train(network, matches, RECIPE, device, Watch(on_epoch=kill, checkpoint=checkpoint))
        except InterruptedError:
            resumed = log_loss(train(network, matches, RECIPE, device, Watch(checkpoint=checkpoint)), matches)
    whole, again = (log_loss(train(network, matches, RECIPE, device), matches) for _ in range(2))
    agrees = abs(resumed - whole) <= max(0.00002, 3 * abs(again - whole))  # a GPU adds in no fixed order
    print(f"\nResumed {resumed:.6f}; whole {whole:.6f} and {again:.6f}: {'agree' if agrees else 'DISAGREE'}")
    return agrees


def our_rate(network: nn.Module, matches: Matches, recipe: FitSettings, device: torch.device) -> float:
    """Matches a second in the last epoch."""
    rates = []
    train(network, matches, recipe, device, Watch(on_epoch=lambda _, v: rates.append(v["train/matches_per_s"])))
    return rates[-1]


def stock_rate(network: nn.Module, matches: Matches, batch_size: int) -> float:
    heroes, bracket, won = map(torch.from_numpy, (matches.heroes, matches.bracket, matches.radiant_win))
    settings = argparse.Namespace(style="loop", mask="uniform", batch_size=batch_size)
    seconds = stock_stack.time_batches(network, (heroes.long(), bracket.long(), won.float()), settings)
    return (len(matches) - stock_stack.WARM_UP * batch_size) / seconds


def compare_speed(size: Size, device: torch.device) -> None:
    print("\nMatches a second, without warm-up or compilation. Targets on an H100: 5× eager and 2× compiled")
    for batch_size in size.batch_sizes:
        matches = made_up((size.timed_steps + stock_stack.WARM_UP) * batch_size)
        for name, build in stock_stack.ARCHITECTURES.items():
            ours = our_rate(NETWORKS[name](), matches, replace(RECIPE, epochs=2, batch_size=batch_size), device)
            eager = stock_rate(build(64, 2), matches, batch_size)
            line = f"  {name}, batch {batch_size}: ours {ours:,.0f}; eager {eager:,.0f} ({ours / eager:.1f}×)"
            try:
                network = torch.compile(build(64, 2), backend=size.compiler, dynamic=False)
                compiled = stock_rate(network, matches, batch_size)
                print(f"{line}; compiled {compiled:,.0f} ({ours / compiled:.1f}×)")
            except RuntimeError as error:  # an image may have no C compiler
                print(f"{line}; torch.compile failed: {str(error).splitlines()[0]}")


def time_large_epoch(count: int, device: torch.device) -> None:
    matches, started = made_up(count), time.perf_counter()
    rate = our_rate(NETWORKS["transformer"](), matches, replace(RECIPE, epochs=1), device)
    print(f"\nOne Transformer epoch of {count:,} matches: {time.perf_counter() - started:.1f} s, {rate:,.0f} a second")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    device = choose_device("auto")
    if device.type == "cuda":
        size = FULL
        print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
    else:
        size = REHEARSAL
        print(idle_gpu_note() or "No GPU found.", "This is a rehearsal on the CPU, and its figures mean nothing.")
    matches = made_up(size.checked_matches)
    passed = [check_agreement(matches, device), check_resuming(matches, device)]
    compare_speed(size, device)
    time_large_epoch(size.large_epoch, device)
    if not all(passed):
        raise SystemExit("A check above says DISAGREE.")


if __name__ == "__main__":
    main()
