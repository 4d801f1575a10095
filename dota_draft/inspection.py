"""What a model has learnt about heroes, as frames that name them."""

from dataclasses import fields
from functools import cached_property

import numpy as np
import polars as pl
import torch

from dota_draft.draft.heroes import hero_name
from dota_draft.draft.ranks import MEDALS
from dota_draft.errors import UserError
from dota_draft.models.augmented import architecture_of
from dota_draft.models.pairwise import Terms
from dota_draft.models.saved import SavedModel
from dota_draft.teacher.kinds import COUNTER, RANK, STRENGTH, SYNERGY, split_kinds
from dota_draft.teacher.posterior import Games, Posterior
from dota_draft.teacher.term_reading import read_posterior


class InspectedModel(SavedModel):
    """A trained model: its `network`, its `card` of facts, and `score(boards, brackets)`, which gives logits.

    Each frame names a hero by `id` and `hero`, and gives its training `games`. Strengths, synergies and counters are in
    logits for the hero's team, where 0.04 is about one point of win chance. They are a least-squares fit to the model's
    scores of random complete drafts, so every architecture has them, and they leave out whatever a network has learnt
    beyond pairs. A hero's synergies and counters average zero over the heroes as they are picked.

    PyTorch's hooks work on `network`. While one is set on any part of a Transformer, it runs layer by layer, which on a
    CPU is several times slower. A layer's output is (boards, 11, width): the rank token, then the ten slots. Under an
    `augment`, the architecture is `network.network`. A board with no rank is scored once for each rank.
    """

    @classmethod
    def of(cls, model: SavedModel) -> "InspectedModel":
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    @cached_property
    def embeddings(self) -> pl.DataFrame:
        """Each hero's row of every weight matrix that has a row for each hero.

        Columns are named for the weight, as in `hero_0` and `hero_1`. `linear` and `lightgbm` have none.
        """
        columns, heroes = dict[str, np.ndarray](), len(self.hero_games)
        for name, weights in architecture_of(self.network).named_parameters():
            if weights.ndim >= 2 and weights.shape[-2] == heroes:
                rows = weights.detach().cpu().movedim(-2, 0).flatten(1).numpy()[self._ids]
                columns |= {f"{name.removesuffix('.weight')}_{place}": column for place, column in enumerate(rows.T)}
        if not columns:
            arch = self.card.config["choices"]["arch"]
            raise UserError(f"arch={arch} has no hero embeddings. It does have strengths, synergies and counters.")
        return self._heroes.with_columns(**columns)

    @cached_property
    def strengths(self) -> pl.DataFrame:
        """Each hero's `strength` in place of the average pick, and a column for each medal in the training matches."""
        overall = self._kinds[STRENGTH].strength.numpy()
        by_rank = overall + self._kinds[RANK].strength.numpy()
        tables = {"strength": overall[0]}
        tables |= {MEDALS[bracket]: by_rank[bracket] for bracket in np.flatnonzero(self.bracket_games) if bracket}
        columns = {name: (row - np.average(row, weights=self.hero_games))[self._ids] for name, row in tables.items()}
        return self._heroes.with_columns(**columns).sort("strength", descending=True)

    @cached_property
    def synergies(self) -> pl.DataFrame:
        """The `synergy` that a hero and a teammate (`other_id`, `other`) add to their strengths, largest first."""
        return self._pairs("synergy", self._kinds[SYNERGY].pairs[0].numpy(), self.pairs.teammate_games)

    @cached_property
    def counters(self) -> pl.DataFrame:
        """A hero's edge (`counter`) against an enemy (`other_id`, `other`), beyond their strengths, largest first."""
        return self._pairs("counter", self._kinds[COUNTER].pairs[1].numpy(), self.pairs.enemy_games)

    @cached_property
    def _ids(self) -> np.ndarray:
        """Of the heroes that it can score."""
        return np.flatnonzero(self.hero_games)

    @cached_property
    def _heroes(self) -> pl.DataFrame:
        names = [hero_name(hero) for hero in self._ids.tolist()]
        return pl.DataFrame({"id": self._ids, "hero": names, "games": self.pairs.hero_games[self._ids]})

    @cached_property
    def _kinds(self) -> list[Terms]:
        hero_games = torch.from_numpy(self.hero_games).double()
        games = Games.counted(self.pairs)._replace(heroes=hero_games.expand(2, -1))  # with those known from a history
        terms = read_posterior(self.score, games, self.bracket_games).terms
        rank_mix = torch.from_numpy(self.bracket_games / self.bracket_games.sum())
        return split_kinds(Posterior(terms, games), hero_games, rank_mix)

    def _pairs(self, name: str, effects: np.ndarray, games: np.ndarray) -> pl.DataFrame:
        """Both tables are (heroes, heroes)."""
        others = self._heroes.select(other_id="id", other="hero")
        pairs = self._heroes.drop("games").join(others, how="cross").filter(pl.col("id") != pl.col("other_id"))
        cells = pairs["id"].to_numpy(), pairs["other_id"].to_numpy()
        return pairs.with_columns(games=games[cells], **{name: effects[cells]}).sort(name, descending=True)
