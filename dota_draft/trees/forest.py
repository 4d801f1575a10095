"""Fitted trees as plain tensors, scored without LightGBM.

Walking a tree is slow here, because it asks about one hero after another and nearly all are absent. So, as in the
QuickScorer algorithm, a tree's leaves are the bits of a number. They are ordered so that a board whose features are all
zero reaches the first. Any other value of a feature rules some leaves out, and the board reaches the first one left.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

MAX_LEAVES = 64  # one for each bit of an integer
_ABOVE_ALL = np.finfo(float).max
_CELLS_AT_ONCE = 1 << 16  # boards times trees, to stay in cache
Node = Mapping[str, Any]  # of a tree in LightGBM's `dump_model`
Split = tuple[int, float, int]  # its feature, its threshold, and the leaves on the side where zero goes


def _unfold(node: Node, splits: list[Split], leaves: list[float]) -> None:
    """Append the splits and leaves under `node`."""
    if "leaf_value" in node:
        leaves.append(node["leaf_value"])
        return
    children = node["left_child"], node["right_child"]  # left is at most the threshold
    of_zero, other = children if node["threshold"] >= 0 else reversed(children)
    first = len(leaves)
    _unfold(of_zero, splits, leaves)
    splits.append((node["split_feature"], node["threshold"], 2 ** len(leaves) - 2**first))
    _unfold(other, splits, leaves)


class Forest(nn.Module):
    def __init__(self, trees: Sequence[Node] = (), most_leaves: int = MAX_LEAVES) -> None:
        super().__init__()
        shape = len(trees), most_leaves
        features, thresholds = np.zeros(shape, np.int32), np.zeros(shape)
        ruled_out, values = np.zeros(shape, np.uint64), np.zeros(shape, np.float32)
        for number, tree in enumerate(trees):
            splits, leaves = list[Split](), list[float]()
            _unfold(tree, splits, leaves)
            values[number, : len(leaves)] = leaves
            for place, split in enumerate(splits):
                features[number, place], thresholds[number, place], ruled_out[number, place] = split
        # By tree and split. A split rules its leaves out if the feature is not on zero's side of the threshold.
        self.features = nn.Buffer(torch.from_numpy(features))
        self.thresholds = nn.Buffer(torch.from_numpy(thresholds))
        self.ruled_out = nn.Buffer(torch.from_numpy(ruled_out.view(np.int64)))
        self.leaves = nn.Buffer(torch.from_numpy(values))  # by tree and leaf, in logits

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The ranges into which the thresholds cut each feature, and (ranges, trees): the leaves that each rules out.

        A range is known by its feature and its upper end. They are one complex number, which NumPy sorts in that order.
        The last range is of no feature, and rules nothing out.
        """
        features, thresholds = self.features.cpu().numpy(), self.thresholds.cpu().numpy()
        cuts, used = features + 1j * thresholds, np.unique(features)
        ends = np.unique(np.concatenate([cuts.ravel(), used + 1j * _ABOVE_ALL, [_ABOVE_ALL]]))
        bits = np.uint32 if self.leaves.shape[1] <= 32 else np.uint64
        table = np.zeros((len(ends), len(features)), bits)
        just_beyond = np.searchsorted(ends, cuts) + (thresholds >= 0)  # as seen from zero
        trees = np.arange(len(features))[:, None]
        np.bitwise_or.at(table, (just_beyond, trees), self.ruled_out.cpu().numpy().astype(bits))
        for feature in used:  # a range also rules out whatever the ranges nearer to zero do
            lowest, zero, highest = np.searchsorted(ends, feature + 1j * np.array([-_ABOVE_ALL, 0, _ABOVE_ALL]))
            for outwards in (table[zero : highest + 1], table[lowest : zero + 1][::-1]):
                outwards[:] = np.bitwise_or.accumulate(outwards)
        return ends, table

    def forward(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(n,): the sum of the trees. A board has `values` (n, k) for its `features` (n, k). The rest are zero."""
        (ends, table), leaves = self._ranges, self.leaves.cpu().numpy()
        ranges, no_range = np.searchsorted(ends, features + 1j * values), len(ends) - 1
        ranges[(ends[ranges].real != features) | (values == 0)] = no_range
        ranges.sort(axis=1)
        before_first_leaf = np.arange(len(leaves)) * leaves.shape[1] - 1

        def sum_trees(piece: np.ndarray) -> np.ndarray:
            ruled_out = np.zeros((len(piece), len(leaves)), table.dtype)
            for column in piece.T[piece.min(0) < no_range]:
                ruled_out |= table[column]
            up_to_first_left = np.bitwise_count(ruled_out ^ (ruled_out + 1))
            return leaves.take(before_first_leaf + up_to_first_left).sum(1)

        pieces = np.array_split(ranges, min(len(ranges), 1 + len(ranges) * len(leaves) // _CELLS_AT_ONCE))
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            return np.concatenate(list(threads.map(sum_trees, pieces)))
