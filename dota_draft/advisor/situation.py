"""One question put to one model: what every part of the answer starts from."""

import numpy as np

from dota_draft.advisor.answer import PlacedHero
from dota_draft.advisor.chances import EMPTY, Chances
from dota_draft.advisor.question import Player, Question
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.saved import SavedModel
from dota_draft.models.tables.positions import MIN_RELATIVE_RATE, MIN_SHARE, Positions


class Situation:
    def __init__(self, model: SavedModel, question: Question, min_games: int) -> None:
        self.question, self.min_games = question, min_games
        self.picking = question.picking  # none for a full team
        self.counts = model.patch_counts  # what was observed, in this patch alone
        # Counting earlier models' games. A hero with none is never ranked, and one with few is rare.
        self.games = model.hero_games
        self.from_history = (self.games > 0) & (model.pairs.hero_games == 0)
        self.free = np.setdiff1d(np.flatnonzero(self.games), question.taken)
        self.board = EMPTY.copy()
        self.board[: len(question.allies)] = question.allies
        self.board[TEAM_SIZE : TEAM_SIZE + len(question.enemies)] = question.enemies

        self.bracket = question.bracket if question.bracket and model.bracket_games[question.bracket] else None
        self.chances = Chances(model.score, model.uncertainty, question.side, self.bracket)

        self.has_positions = model.position_rates is not None
        if model.position_rates is not None:
            rank_mix = np.eye(BRACKETS)[self.bracket] if self.bracket else model.bracket_games
            self.positions = Positions(model.position_rates, rank_mix)
        else:  # then a hero is as likely as it is popular, at any position
            self.positions = Positions(np.tile(self.games + 1e-3, (1, TEAM_SIZE, 1)), np.ones(1))
        reserved = [player.positions for player in self.picking if player.positions]
        self.ours = self.positions.seat(question.allies, question.stated_positions, reserved)
        self.theirs = self.positions.seat(question.enemies, question.stated_positions, [])

    def open_to(self, player: Player) -> list[int]:
        """The positions that this player could fill, and that their party partner has not claimed."""
        claimed = [other.positions for other in self.picking if other is not player]
        left = [position for position in self.ours.open if (position,) not in claimed]
        return [position for position in left if not player.positions or position in player.positions]

    def filters_position(self, player: Player) -> bool:
        return self.has_positions and not player.any_position

    def position_shares(self, player: Player) -> np.ndarray:
        """(5, size): each hero's share of games at each position where this player may take it, and 0 elsewhere."""
        shares = self.positions.shares_at(self.open_to(player))
        if self.filters_position(player):
            shares[shares < MIN_SHARE] = 0
            if not player.positions:
                shares[:, self.positions.relative_rates(self.ours) < MIN_RELATIVE_RATE] = 0
        elif self.has_positions:  # a hero goes to an unusual position only if none of its own is open
            shares[(shares < MIN_SHARE) & (shares.max(0) >= MIN_SHARE)] = 0
        return shares

    def position_of(self, hero: int, player: Player) -> int | None:
        """Where this player would play the hero: at an open position if it plays one, else where it usually does."""
        if not self.has_positions:
            return None
        shares = self.positions.shares[:, hero]
        best_open = max(self.open_to(player), key=lambda position: shares[position - 1])
        return best_open if shares[best_open - 1] >= MIN_SHARE else int(shares.argmax()) + 1

    def placed(self, hero: int, position: int) -> PlacedHero:
        if not self.has_positions:
            return PlacedHero(hero, hero_name(hero), None, unusual=False)
        return PlacedHero(hero, hero_name(hero), position, unusual=position not in self.positions.usual(hero))

    def candidates(self, player: Player) -> tuple[np.ndarray, np.ndarray]:
        """The heroes to rank for this player, and those left out only for being rare."""
        fitting = self.free[self.position_shares(player)[:, self.free].any(0)]
        heroes = np.array([hero for hero in fitting.tolist() if player.wants(hero)], dtype=np.int64)
        rare = (self.games[heroes] < self.min_games) & ~np.isin(heroes, list(player.pool))
        return heroes[~rare], heroes[rare]

    def observed(self, hero: int, other: int, relation: str) -> tuple[int, float | None]:
        """Training games of `hero` with `other` as an ally or an enemy, and its team's win rate in them."""
        if relation == "ally":
            games, wins = self.counts.teammate_games[hero, other], self.counts.teammate_wins[hero, other]
        else:
            games, wins = self.counts.enemy_games[hero, other], self.counts.enemy_wins[hero, other]
        return int(games), float(wins / games) if games else None
