"""What a model has learnt about heroes, as frames that name them. docs/api.md lists their columns."""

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
    """Strengths, synergies and counters are in logits for the hero's team. They are read from the model's scores."""

    @classmethod
    def of(cls, model: SavedModel) -> "InspectedModel":
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    @cached_property
    def embeddings(self) -> pl.DataFrame:
        """Each hero's row of every weight matrix that has a row for each hero."""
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
        """Each hero in place of the average pick: over the training matches' ranks, and at each of those ranks."""
        overall = self._kinds[STRENGTH].strength.numpy()
        by_rank = overall + self._kinds[RANK].strength.numpy()
        tables = {"strength": overall[0]}
        tables |= {MEDALS[bracket]: by_rank[bracket] for bracket in np.flatnonzero(self.bracket_games) if bracket}
        columns = {name: (row - np.average(row, weights=self.hero_games))[self._ids] for name, row in tables.items()}
        return self._heroes.with_columns(**columns).sort("strength", descending=True)

    @cached_property
    def synergies(self) -> pl.DataFrame:
        """What a hero and a teammate add to their strengths."""
        return self._pairs("synergy", self._kinds[SYNERGY].pairs[0].numpy(), self.pairs.teammate_games)

    @cached_property
    def counters(self) -> pl.DataFrame:
        """A hero's edge against an enemy, beyond their strengths."""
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
