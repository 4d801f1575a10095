"""The advisor: a question goes in, and the parts of the answer are put together."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dota_draft.advice_options import AdviceOptions, Heroes, Name
from dota_draft.advisor.answer import CAVEAT, SHORT_CAVEAT, Advice, Counters, NamedHero, named
from dota_draft.advisor.choice import choose_model
from dota_draft.advisor.entries import find_heroes
from dota_draft.advisor.picks import EnemyPicks, Ranking, best_duos, synergy_table
from dota_draft.advisor.preferences import saved_pool
from dota_draft.advisor.question import read_question
from dota_draft.advisor.review import length_curve, matchups, review
from dota_draft.advisor.situation import Situation
from dota_draft.advisor.source import basis, evidence, model_warnings, provenance_of
from dota_draft.draft.heroes import hero_name, roster
from dota_draft.draft.nicknames import find_hero
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.models import STARTER
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.models.scoring import check_hero_ids
from dota_draft.terminal import printable

# The default min_games, as a share of matches. An average hero is in 8%; the rarest are played by specialists.
RARE_SHARE = 0.01


def _named(heroes: Iterable[int]) -> list[NamedHero]:
    return [named(hero) for hero in heroes]


class Advisor:
    """A loaded model that answers any number of questions. Import it from `dota_draft.advisor`.

    If a game shares the machine, call `torch.set_num_threads(1)` first, as the commands do.
    """

    def __init__(self, model: SavedModel) -> None:
        self.model = model
        self.source = provenance_of(model.card)
        self.record = evidence(model)
        self.games = model.hero_games
        self.trained = np.flatnonzero(self.games)
        self.heroes = sorted({*roster(), *self.trained.tolist()})
        self.untrained = sorted(set(roster()).difference(self.trained.tolist()), key=hero_name)
        self.default_min_games = int(RARE_SHARE * self.games.sum() / (2 * TEAM_SIZE))

    @classmethod
    def load(cls, model: str | Path | None = None) -> "Advisor":
        """Load a run id or a model file. By default, load the pinned model, or else the one that currently advises."""
        return cls(load_model(choose_model(model, name_empty_home=False)))

    @cached_property
    def synergy(self) -> np.ndarray:
        return synergy_table(self.model)

    @cached_property
    def usual_positions(self) -> dict[int, list[int]]:
        """Where each trained hero plays, the commonest position first. Empty for a model without positions."""
        situation = self._situation(AdviceOptions(), pool=())
        if not situation.has_positions:
            return {}
        return {hero: situation.positions.usual(hero) for hero in self.trained.tolist()}

    def advise(
        self,
        allies: Heroes = (),
        enemies: Heroes = (),
        bans: Heroes = (),
        *,
        pool: Heroes | None = None,
        **options: Any,
    ) -> Advice:
        """The `top` picks with their reasons, or the review of a full team.

        The options are those of `dota-draft advise`, but `replies` defaults to 0. `pool` defaults to the saved one.
        """
        asked = AdviceOptions(allies, enemies, bans, **options)
        situation = self._situation(asked, saved_pool() if pool is None else find_heroes(pool))
        enemy = EnemyPicks(situation)
        advice = self._as_it_stands(situation, enemy)
        if situation.picking:
            self._add_picks(advice, situation, enemy, asked)
        return advice

    def counters(self, hero: str | int, *, rank: Name = None, min_games: int | None = None) -> Counters:
        """How every other hero does against this one and beside it, apart from both heroes' own strengths."""
        situation = self._situation(AdviceOptions(rank=rank, min_games=min_games), pool=())
        (subject,) = self._free_heroes([find_hero(hero)], situation).tolist()
        return Counters(
            hero=named(subject),
            against=matchups(situation, subject, "enemy"),
            partners=matchups(situation, subject, "ally"),
            rank=MEDALS[situation.bracket] if situation.bracket else None,
            min_games=situation.min_games,
            model=self.source,
            basis=basis(self.model.card),
            caveat=SHORT_CAVEAT,
            warnings=model_warnings(self.model.card) + self._board_warnings(situation),
            notes=self._notes(situation),
        )

    def check_heroes(self, heroes: Iterable[int]) -> None:
        for hero in heroes:
            check_hero_ids(hero, len(self.games))
            if hero not in roster() and not self.games[hero]:
                raise UserError(f"No hero has the id {hero}. Give a name instead.")

    def _situation(self, asked: AdviceOptions, pool: Collection[int]) -> Situation:
        question = read_question(asked, pool)
        self.check_heroes([*question.taken, *(hero for partner in question.players[1:] for hero in partner.pool)])
        return Situation(self.model, question, self.default_min_games if asked.min_games is None else asked.min_games)

    def _on_board(self, name: str | int, situation: Situation) -> int:
        hero = find_hero(name)
        if hero not in (*situation.question.allies, *situation.question.enemies):
            raise UserError(f"Cannot sort by {hero_name(hero)}, who is not on the board. Name an ally or an enemy.")
        return hero

    def _free_heroes(self, names: Heroes, situation: Situation) -> np.ndarray:
        heroes = list(dict.fromkeys(find_heroes(names)))
        self.check_heroes(heroes)
        for hero in heroes:
            if hero in situation.question.taken:
                raise UserError(f"{hero_name(hero)} is already picked or banned. Look up a hero that is still free.")
            if hero not in situation.free:
                raise UserError(f"{hero_name(hero)} has no training games, so this model cannot score that hero.")
        return np.array(heroes, dtype=np.int64)

    def _as_it_stands(self, situation: Situation, enemy: EnemyPicks) -> Advice:
        """The whole answer except for its picks."""
        question = situation.question
        as_it_stands = situation.chances.views(situation.board)
        chance = as_it_stands.chances().item()
        (interval,) = situation.chances.intervals(situation.board[None], np.array([chance]))
        advice = Advice(
            best_bans=enemy.threats(),
            win_probability=chance,
            low=interval[0],
            high=interval[1],
            review=review(situation, chance, interval) if len(question.allies) == TEAM_SIZE else None,
            by_length=length_curve(as_it_stands, self.model.game_length) if self.model.game_length else None,
            allies=_named(question.allies),
            enemies=_named(question.enemies),
            bans=_named(question.bans),
            side=question.side,
            rank=MEDALS[situation.bracket] if situation.bracket else None,
            min_games=situation.min_games,
            untrained=_named(self.untrained),
            model=self.source,
            basis=basis(self.model.card),
            caveat=f"{SHORT_CAVEAT} {self.record.verdict}",
            evidence=str(self.record),
            warnings=model_warnings(self.model.card) + self._board_warnings(situation),
            notes=self._notes(situation),
        )
        if situation.has_positions:
            advice.positions = situation.ours.positions | situation.theirs.positions
            advice.position_certainty = situation.ours.certainty | situation.theirs.certainty
            advice.open_positions = situation.ours.open
        return advice

    def _add_picks(self, advice: Advice, situation: Situation, enemy: EnemyPicks, asked: AdviceOptions) -> None:
        ranking = Ranking(situation, situation.picking[0])
        in_order = ranking.heroes if asked.sort is None else ranking.sorted_by(self._on_board(asked.sort, situation))
        shown, looked_up = in_order[: asked.top], self._free_heroes(asked.look_up, situation)
        replies = enemy.replies(np.append(shown[: asked.replies], looked_up[: asked.replies]))
        explained = ranking.explain(np.append(looked_up, shown), replies)
        advice.looked_up, advice.picks = explained[: len(looked_up)], explained[len(looked_up) :]

        advice.ranking = ranking.chances_of(ranking.heroes)
        advice.unranked = ranking.chances_of(np.setdiff1d(situation.free, ranking.heroes))
        advice.level_picks = int(ranking.level[ranking.heroes].sum())
        advice.rare = _named(sorted(ranking.rare, key=hero_name))
        if situation.filters_position(ranking.player):
            advice.ranked_positions = situation.open_to(ranking.player)
        if not advice.ranking:
            remedy = "Lower the minimum number of games" if advice.rare else "Drop a filter, such as pool or position"
            advice.warnings.append(f"No hero is left to rank. {remedy}.")

        if len(situation.picking) == 2:
            advice.duos = best_duos(ranking, situation.picking[1], self.synergy, asked.top)
            if asked.top and not advice.duos:
                advice.warnings.append("No two heroes fit both players, so heroes are ranked singly.")
            if misplaced := {hero.name for duo in advice.duos for hero in (duo.yours, duo.partners) if hero.unusual}:
                names = ", ".join(sorted(misplaced))
                advice.warnings.append(
                    f"Seldom played at any open position, so these win chances are doubtful: {names}."
                )

    def _board_warnings(self, situation: Situation) -> list[str]:
        question, warnings = situation.question, []
        cases = {
            "On the board with no training games, so scored as an empty slot": {*question.allies, *question.enemies},
            "In your pool with no training games, so not ranked": question.players[0].pool.difference(question.taken),
        }
        for text, heroes in cases.items():
            if names := [hero_name(hero) for hero in self.untrained if hero in heroes]:
                warnings.append(f"{text}: {', '.join(names)}.")
        asks_positions = question.stated_positions or any(player.positions for player in question.players)
        if asks_positions and not situation.has_positions:
            warnings.append("This model was saved without positions, so they are ignored. Train it again to get them.")
        if len(question.waiting) == 2 and len(question.picking) == 1:
            warnings.append("Only one pick is left, so heroes are ranked singly.")
        elif len(question.players) == 2 and len(question.picking) == 1:
            yours, partners = map(question.pick_of, question.players)
            if yours is not None:
                warnings.append(f"{hero_name(yours)} is taken for your pick, so these heroes are for your partner.")
            elif partners is not None:
                warnings.append(f"{hero_name(partners)} is taken for your partner's pick, so these heroes are for you.")
        if question.bracket and not situation.bracket:
            warnings.append(f"No training match is {MEDALS[question.bracket].title()}, so ranks are averaged.")
        return warnings

    def _notes(self, situation: Situation) -> list[str]:
        question = situation.question
        notes = [CAVEAT] if question.side else [CAVEAT, "Averaged over Radiant and Dire."]
        if not self.model.bracket_games[1:].any():
            notes.append("The matches record no ranks, so rank changes nothing.")
        elif not situation.bracket:
            notes.append("Averaged over the ranks in the training matches.")
        elif question.medal == "immortal":
            notes.append("Immortal is scored as Divine: Immortal Draft games are withheld from the source data.")
        if names := sorted(map(hero_name, np.flatnonzero(situation.from_history).tolist())):
            notes.append(f"Known only from an earlier model, with no games in the newest matches: {', '.join(names)}.")
        if self.source.run_id == STARTER:
            notes.append(f"Models of your own are looked for in {home()}. If yours are elsewhere, set DOTA_DRAFT_HOME.")
        if self.source.credits:
            notes.append(printable(f"Sources: {'; '.join(self.source.credits)}."))
        return notes
