"""The frames of `run.model`, against a model whose terms are known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from dota_draft import api
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError
from dota_draft.models.linear import Linear
from dota_draft.models.pairwise import Pairwise, Terms

pytestmark = pytest.mark.usefixtures("few_heroes")


def centred(weights):
    """Random values that average zero under the weights, and are zero where those are."""
    values = 0.3 * torch.randn(len(weights))
    return (values - values @ weights / weights.sum()) * (weights > 0)


def test_frames_name_the_heroes_and_recover_known_terms():
    model = api.train("simulation.matches=1000", "arch.width=4", arch="set", epochs=1).model
    embeddings, size = model.embeddings, len(model.hero_games)
    assert embeddings.columns == ["id", "hero", "games", "hero_0", "hero_1", "hero_2", "hero_3"]
    assert embeddings["hero"].to_list() == list(map(hero_name, np.flatnonzero(model.hero_games)))
    assert embeddings.filter(hero="Axe").row(0)[3:] == tuple(model.network.hero[2].tolist())

    # Pair effects that average zero over the picks, so that no part of them belongs to a strength.
    torch.manual_seed(0)
    share = torch.from_numpy(model.hero_games / model.hero_games.sum()).float()
    strength, slope = centred(share), centred(share)
    is_odd = torch.arange(size) % 2
    first, second = centred(share * is_odd), centred(share * (1 - is_odd))  # no hero has a synergy with itself
    synergy, counter = first.outer(second) + second.outer(first), first.outer(second) - second.outer(first)
    rank = torch.arange(8.0) - torch.arange(8.0) @ model.score.rank_mix
    known = Pairwise(size).requires_grad_(False)
    known.factors.zero_()
    known.teach(Terms(torch.full((8,), 0.1), strength + 0.2 * rank.outer(slope), torch.stack([synergy, counter])))
    model = replace(model, network=known)

    strengths = model.strengths
    np.testing.assert_allclose(strengths["strength"], strength.numpy()[strengths["id"]], atol=0.01)
    at_legend = (strength + 0.2 * rank[5] * slope).numpy()
    np.testing.assert_allclose(strengths["legend"], at_legend[strengths["id"]], atol=0.01)
    for frame, column, truth in ((model.synergies, "synergy", synergy), (model.counters, "counter", counter)):
        assert len(frame) == 40 * 39
        np.testing.assert_allclose(frame[column], truth.numpy()[frame["id"], frame["other_id"]], atol=0.015)
    best = model.counters.row(0, named=True)
    assert (best["hero"], best["other"]) == (hero_name(best["id"]), hero_name(best["other_id"]))
    assert best["games"] == model.pairs.enemy_games[best["id"], best["other_id"]]
    assert model.counters.filter(pl.col("counter") > best["counter"]).is_empty()

    with pytest.raises(UserError, match="no hero embeddings"):
        _ = replace(model, network=Linear(size)).embeddings
