"""The parts of an answer that rank no pick: who is ahead and why, game length, and one hero's matchups."""

import numpy as np

from dota_draft.advisor.answer import Contribution, LengthCurve, Matchup, Pairing, Review, named
from dota_draft.advisor.chances import EMPTY, POINTS_PER_LOGIT, Z95, Interval, Views, alone, log_odds, points_per_logit
from dota_draft.advisor.situation import Situation
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.tables.game_length import GameLength, chance_of

_PAIRINGS = {("ally", "ally"): "allies", ("ally", "enemy"): "matchup", ("enemy", "enemy"): "enemies"}


def _verdict(chance: float, interval: Interval, enemies_to_come: int) -> tuple[str | None, str]:
    ours = round(100 * chance)
    if enemies_to_come:
        picks = "1 enemy pick" if enemies_to_come == 1 else f"{enemies_to_come} enemy picks"
        return None, f"Too early to say who is ahead: you stand at {ours}%, with {picks} to come."
    if ours == 50:
        return None, "The drafts are even, at 50% each."
    ahead, team = ("allies", "Your team") if ours > 50 else ("enemies", "The enemy")
    verdict = f"{team} is ahead, {max(ours, 100 - ours)}% to {min(ours, 100 - ours)}%"
    low, high = interval
    if low is not None and high is not None and low < 0.5 < high:
        verdict += ", within the model's margin of error"
    return ahead, f"{verdict}."


def review(situation: Situation, chance: float, interval: Interval) -> Review:
    """Each hero is scored alone, and each pair alone. As for a pick's reasons, the parts are taken in log-odds."""
    singles = alone(situation.board)
    heroes = singles.sum(1).tolist()
    relations = [situation.question.relation(hero) for hero in heroes]
    first, second = np.triu_indices(len(heroes), 1)
    odds = log_odds(situation.chances.on(np.vstack([EMPTY, singles, singles[first] + singles[second]])))
    start, end = odds[0], log_odds(np.array(chance))
    own, together = np.split(points_per_logit(start, end) * (odds[1:] - start), [len(heroes)])
    pairs = together - own[first] - own[second]
    effects = own + np.bincount(np.append(first, second), np.tile(pairs / 2, 2), len(heroes))

    contributions = [
        Contribution(heroes[at], hero_name(heroes[at]), relations[at], float(own[at]), float(effects[at]))
        for at in np.argsort(-effects, kind="stable")
    ]
    pairings = [
        Pairing(named(heroes[one]), named(heroes[other]), _PAIRINGS[relations[one], relations[other]], effect)
        for one, other, effect in zip(first, second, pairs.tolist(), strict=True)
    ]
    pairings.sort(key=lambda pairing: -abs(pairing.effect))
    empty_board = float(chance_of(start))
    combination = 100 * (chance - empty_board) - float(effects.sum())
    ahead, verdict = _verdict(chance, interval, TEAM_SIZE - len(situation.question.enemies))
    return Review(ahead, verdict, empty_board, contributions, pairings, combination)


def length_curve(board: Views, length: GameLength) -> LengthCurve:
    chances, minutes = board.by_length(length).tolist(), (length.edges / 60).tolist()
    summary = (
        f"Teams like yours won {chances[0]:.0%} of games that ended within {minutes[0]:.0f} minutes, "
        f"and {chances[-1]:.0%} of those that passed {minutes[-1]:.0f}."
    )
    return LengthCurve(minutes, chances, summary)


def matchups(situation: Situation, subject: int, relation: str) -> list[Matchup]:
    """Every hero with enough games, with `subject` as its ally or its enemy, the best first."""
    heroes = situation.free[(situation.games[situation.free] >= situation.min_games) & (situation.free != subject)]
    effects = POINTS_PER_LOGIT * situation.chances.pair_effects(subject, relation, heroes)
    uncertainty, listed = situation.chances.uncertainty, []
    for hero, effect in zip(heroes.tolist(), effects.tolist(), strict=True):
        low = high = None
        if uncertainty:
            variance = uncertainty.pair_variance(hero, subject, teammates=relation == "ally")
            margin = POINTS_PER_LOGIT * Z95 * float(np.sqrt(variance))
            low, high = effect - margin, effect + margin
        games, win_rate = situation.observed(hero, subject, relation)
        listed.append(Matchup(hero, hero_name(hero), relation, effect, games, win_rate, low, high))
    return sorted(listed, key=lambda matchup: -matchup.effect)
