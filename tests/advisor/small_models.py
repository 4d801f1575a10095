"""Untrained networks with random weights, saved as if they had been trained on made-up matches."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
import yaml

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.dates import patch_starts, patches_between
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.draft.heroes import MIN_TABLE_SIZE, roster
from dota_draft.draft.ranks import BRACKETS
from dota_draft.home import shipped
from dota_draft.models.card import Ancestor, Card
from dota_draft.models.networks import build_network
from dota_draft.models.saved import SavedModel
from dota_draft.models.tables.game_length import GameLength
from dota_draft.models.tables.uncertainty import Uncertainty
from dota_draft.training.positions import starter_shares

CHEN, LARGO, UNLISTED = 66, 155, 180  # rare; never played; played, but not in the roster
COUNT = 4000
FAR_FUTURE = 4_000_000_000


@cache
def matches():
    """Archon, Legend and Ancient, and some with no rank."""
    rng = np.random.default_rng(0)
    heroes = np.array([hero for hero in (*roster(), UNLISTED) if hero != LARGO])
    weights = np.where(heroes == CHEN, 0.03, 1)
    lineups = heroes[(rng.exponential(size=(COUNT, len(heroes))) / weights).argsort(1)[:, :10]]
    brackets = rng.choice([0, 4, 5, 6], COUNT, p=[0.1, 0.2, 0.4, 0.3])
    unknown = np.zeros(COUNT, np.int64)
    return Matches(lineups, rng.random(COUNT) < 0.53, brackets, unknown, unknown, unknown, unknown[:0], lineups[:0])


def small_model(arch="set", *, start=FAR_FUTURE, simulated=False, refit=False, loss=0.68, **changes):
    """Its matches take up the day from `start`, or are undated."""
    node = yaml.safe_load((shipped("conf") / "arch" / f"{arch}.yaml").read_text())
    node = node.get("arch", node)
    torch.manual_seed(0)
    network = build_network(node, MIN_TABLE_SIZE)
    with torch.no_grad():
        for weights in [network.linear] if arch == "lightgbm" else network.parameters():  # trees have only buffers
            weights += 0.1 * torch.randn_like(weights)
    span = start and [start, start + 86_400]
    card = Card(
        run_id="0123abcd" * 4,
        run_name=arch,
        config={"arch": node, "choices": {}, "seed": 0},
        snapshot="made-up",
        mode=RANKED_ALL_PICK,
        matches=COUNT,
        radiant_rate=0.53,
        patches=patches_between(*span) if span else [],
        snapshot_created="2026-01-01T00:00:00+00:00",
        snapshot_last_start=span and span[1],
        val_log_loss={"scored": loss},
        worse_than_constant=[],
        lineage=[Ancestor(f"hash of {start}", "start_time", refit, simulated, None, span)],
    )
    return SavedModel(network.eval(), count_pairs(matches(), MIN_TABLE_SIZE), replace(card, **changes))


def made_up_tables():
    """The starter's positions at every rank, with made-up errors and game lengths."""
    rng, games = np.random.default_rng(1), np.bincount(matches().heroes.ravel(), minlength=MIN_TABLE_SIZE)
    rates = starter_shares(MIN_TABLE_SIZE) * (games + 1e-3)
    played = games > 0
    length = GameLength(
        edges=np.array([30, 36, 42, 50]) * 60,
        scale=np.linspace(1.4, 0.6, 5),
        fade=np.full(5, 0.02),
        bias=np.linspace(0.2, -0.2, 5),
        shift=np.outer(np.linspace(-1, 1, 5), played * rng.normal(0, 0.1, MIN_TABLE_SIZE)),
    )
    uncertainty = Uncertainty(
        strength_variance=played * rng.uniform(1e-4, 4e-4, (BRACKETS, MIN_TABLE_SIZE)),
        pair_error=played * rng.uniform(0.01, 0.04, (2, MIN_TABLE_SIZE)),
    )
    rates = np.tile(rates / rates.sum(1, keepdims=True), (BRACKETS, 1, 1))
    return {"position_rates": rates, "game_length": length, "uncertainty": uncertainty}


OLD_PATCH = patch_starts()["7.40"]
