"""Training speed against the stock loop on a GPU. Needs only torch, Lightning, NumPy and safetensors."""

import argparse

import numpy as np
import stock_stack
import torch

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.draft.boards import pack
from dota_draft.models.linear import Linear
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.training.device import choose_device
from dota_draft.training.fit import Watch, fit
from dota_draft.training.recipe import Recipe

NETWORKS = {"transformer": SlotTransformer, "set": SetEncoder, "linear": Linear}


def compare(arch: str, batch_size: int, steps: int, device: torch.device) -> tuple[float, float]:
    count = (steps + stock_stack.WARM_UP) * batch_size
    heroes = pack(torch.rand(count, 127).topk(10).indices + 1)
    bracket, won = torch.randint(0, 8, (count,)), torch.rand(count).round()
    settings = argparse.Namespace(style="loop", mask="uniform", batch_size=batch_size)
    seconds = stock_stack.time_batches(stock_stack.ARCHITECTURES[arch](64, 2), (heroes, bracket, won), settings)

    unknown, epochs = np.zeros(count, np.int64), []
    matches = Matches(
        heroes.short().numpy(), won.bool().numpy(), bracket.byte().numpy(), *[unknown] * 3, *[unknown[:0]] * 2
    )
    recipe = Recipe(0, 2, None, batch_size, 0.002, 0.01, 0.1, "cosine", 1.0, "auto")
    watch = Watch(on_epoch=lambda _, values: epochs.append(values["train/matches_per_s"]))
    fit(NETWORKS[arch](201), matches, matches.radiant_win, masks.uniform(unknown[:0]), recipe, device, watch)
    return steps * batch_size / seconds, epochs[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps, device = parser.parse_args().steps, choose_device("auto")
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU found: these are CPU figures.")
    for arch in NETWORKS:
        for batch_size in (2048, 8192):
            theirs, ours = compare(arch, batch_size, steps, device)
            print(f"{arch}, batch {batch_size}: stock {theirs:,.0f}, ours {ours:,.0f} matches/s: {ours / theirs:.1f}×")


if __name__ == "__main__":
    main()
