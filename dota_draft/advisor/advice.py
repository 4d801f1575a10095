"""Insert each available hero into the asking team, score the board, and sort."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dota_draft.advisor.answer import CAVEAT, Advice, NamedHero, Pick, Reason, Threat
from dota_draft.advisor.chances import OURS, THEIRS, Chances, inserted
from dota_draft.advisor.choice import choose_model
from dota_draft.advisor.preferences import saved_pool
from dota_draft.advisor.provenance import describe, model_warnings
from dota_draft.advisor.question import Heroes, Question, find_heroes, read_question
from dota_draft.draft.heroes import hero_name, roster
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.models.scoring import ANY_RANK, check_hero_ids

RARE_SHARE = 0.01  # of matches: the default floor. An average hero is in 8%; the rarest are played by specialists
BEST_BANS = 5


def _named(heroes: Iterable[int]) -> list[NamedHero]:
    return [NamedHero(int(hero), hero_name(hero)) for hero in heroes]


def _places(scores: np.ndarray) -> np.ndarray:
    """1 for the highest. Equal scores share the better place."""
    return 1 + (scores > scores[:, None]).sum(1)


class Advisor:
    """A loaded model that answers any number of questions."""

    def __init__(self, model: SavedModel) -> None:
        self.model = model
        self.provenance = describe(model.card)
        self.games, self.wins = model.pairs.hero_games, model.pairs.hero_wins
        self.trained = np.flatnonzero(self.games)
        self.heroes = sorted({*roster(), *self.trained.tolist()})
        self.untrained = sorted(set(roster()).difference(self.trained.tolist()), key=hero_name)
        self.default_floor = int(RARE_SHARE * model.card.matches)

    @classmethod
    def load(cls, model: str | Path | None = None) -> "Advisor":
        """From a run id or a model file. By default the pinned model, else the best on the latest real matches."""
        return cls(load_model(choose_model(model)))

    def advise(
        self,
        allies: Heroes = (),
        enemies: Heroes = (),
        bans: Heroes = (),
        *,
        side: str | None = None,
        rank: str | int | None = None,
        role: str | None = None,
        attribute: str | None = None,
        pool: Heroes | None = None,
        only_pool: bool = False,
        min_games: int | None = None,
        top: int = 10,
        replies: int = 0,
        allow_full: bool = False,
    ) -> Advice:
        """The `top` picks with their reasons, and the enemy's strongest reply to the first `replies` of them.

        A reply scores a board for every free hero, so replies are given on request.
        `pool` defaults to the saved one. With `allow_full`, five allies get the board's score instead of an error.
        """
        question = read_question(allies, enemies, bans, side, rank, role, attribute)
        favourites = saved_pool() if pool is None else set(find_heroes(pool))
        floor = self.default_floor if min_games is None else min_games
        full = len(question.allies) == TEAM_SIZE
        self.check_heroes(question.taken)
        if min(top, replies, floor) < 0:
            raise UserError(f"top={top}, replies={replies} and min_games={floor} must each be 0 or more.")
        if full and not allow_full:
            raise UserError("Your team is full, so there is no pick left. Leave out the ally to be replaced.")
        if only_pool and not favourites:
            raise UserError("Your hero pool is empty. Add to it on the page, or with: dota-draft pool HERO...")

        bracket = question.bracket if question.bracket and self.model.pairs.bracket_games[question.bracket] else None
        chances = Chances(self.model.score, question.side, bracket or ANY_RANK)
        board = np.array(
            [(*team, *[0] * TEAM_SIZE)[:TEAM_SIZE] for team in (question.allies, question.enemies)]
        ).ravel()
        free = np.setdiff1d(self.trained, question.taken)
        wanted = [h for h in free.tolist() if not full and question.wants(h) and (h in favourites or not only_pool)]
        rare = {hero for hero in wanted if self.games[hero] < floor and hero not in favourites}
        candidates = np.array([hero for hero in wanted if hero not in rare], dtype=np.int64)
        theirs = free[(self.games[free] >= floor) & (len(question.enemies) < TEAM_SIZE)]

        scores = chances(np.vstack([board, inserted(board, OURS, candidates), inserted(board, THEIRS, theirs)]))
        current, ours, threats = np.split(scores, [1, 1 + len(candidates)])
        order = np.lexsort((-self.games[candidates], -ours))
        ranked, ours = candidates[order], ours[order]
        answers = self._replies(chances, board, ranked[: min(top, replies)], theirs)
        warnings = model_warnings(self.model.card) + self._board_warnings(question, favourites)
        if not full and not len(ranked):
            warnings.append("No hero is left to rank. Lower the floor on games, or drop a filter.")
        return Advice(
            picks=self._picks(question, ranked, ours, chances.explain(board, ranked[:top]), answers, favourites),
            ranking=dict(zip(ranked.tolist(), ours.tolist(), strict=True)),
            best_bans=[self._threat(theirs[at], threats[at]) for at in threats.argsort(kind="stable")[:BEST_BANS]],
            win_probability=float(current[0]),
            allies=_named(question.allies),
            enemies=_named(question.enemies),
            bans=_named(question.bans),
            side=question.side,
            rank=MEDALS[bracket] if bracket else None,
            min_games=floor,
            rare=_named(sorted(rare, key=hero_name)),
            untrained=_named(self.untrained),
            model=self.provenance,
            warnings=warnings,
            notes=[*self._averages(question, bracket), CAVEAT],
        )

    def check_heroes(self, heroes: Iterable[int]) -> None:
        for hero in heroes:
            check_hero_ids(hero, len(self.games))
            if hero not in roster() and not self.games[hero]:
                raise UserError(f"No hero has the id {hero}. Give a name instead.")

    def _threat(self, hero: int, chance: float) -> Threat:
        return Threat(int(hero), hero_name(hero), float(chance), int(self.games[hero]))

    def _replies(self, chances: Chances, board: np.ndarray, picks: np.ndarray, theirs: np.ndarray) -> dict[int, Threat]:
        """By candidate: every hero that the enemy could add is tried."""
        left = chances(inserted(inserted(board, OURS, picks), THEIRS, theirs))
        left[picks[:, None] == theirs] = np.inf
        return {
            int(pick): self._threat(theirs[row.argmin()], row.min())
            for pick, row in zip(picks, left, strict=True)
            if np.isfinite(row).any()
        }

    def _reason(self, hero: int, other: int, relation: str, effect: float) -> Reason:
        pairs = self.model.pairs
        tables = (
            (pairs.teammate_games, pairs.teammate_wins) if relation == "ally" else (pairs.enemy_games, pairs.enemy_wins)
        )
        games, wins = (int(table[hero, other]) for table in tables)
        return Reason(other, hero_name(other), relation, effect, games, wins / games if games else None)

    def _picks(
        self,
        question: Question,
        ranked: np.ndarray,
        scores: np.ndarray,
        parts: np.ndarray,
        replies: dict[int, Threat],
        pool: set[int],
    ) -> list[Pick]:
        """One for each row of `parts`."""
        rates = self.wins[ranked] / self.games[ranked]
        others = [(hero, "ally") for hero in question.allies] + [(hero, "enemy") for hero in question.enemies]
        columns = (column.tolist() for column in (parts, ranked, scores, _places(scores), _places(rates), rates))
        return [
            Pick(
                hero_id=hero,
                name=hero_name(hero),
                win_probability=score,
                place=place,
                tier_place=tier_place,
                movement=tier_place - place,
                games=int(self.games[hero]),
                win_rate=rate,
                in_pool=hero in pool,
                own_strength=own,
                reasons=[self._reason(hero, *other, effect) for other, effect in zip(others, effects, strict=True)],
                combination=rest,
                reply=replies.get(hero),
            )
            for (own, *effects, rest), hero, score, place, tier_place, rate in zip(*columns, strict=False)
        ]

    def _board_warnings(self, question: Question, pool: set[int]) -> list[str]:
        cases = (
            ((*question.allies, *question.enemies), "On the board with no training games, so scored as an empty slot"),
            (pool.difference(question.taken), "In your pool with no training games, so not ranked"),
        )
        found = (([hero_name(hero) for hero in self.untrained if hero in heroes], text) for heroes, text in cases)
        return [f"{text}: {', '.join(names)}." for names, text in found if names]

    def _averages(self, question: Question, bracket: int | None) -> list[str]:
        notes = [] if question.side else ["Averaged over Radiant and Dire."]
        if not self.model.pairs.bracket_games[1:].any():
            notes.append("The matches record no ranks, so rank changes nothing.")
        elif not question.bracket:
            notes.append("Averaged over the ranks in the training matches.")
        elif not bracket:
            notes.append(f"No training match is {MEDALS[question.bracket].title()}, so ranks are averaged.")
        return notes
