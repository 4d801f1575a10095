"""What a student takes over from its teacher and its teacher's histories, besides weights."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import PairTables, count_pairs, padded
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.saved import Evidence, SavedModel
from dota_draft.models.tables.game_length import GameLength
from dota_draft.teacher.history import history_name
from dota_draft.teacher.posterior import Posterior


def _history_share(posterior: Posterior, matches: Matches) -> float:
    """How much of the evidence came from elsewhere than these matches."""
    return max(0.0, 1 - len(matches) / posterior.games.matches) if posterior.retention else 0.0


def _strength_kept(posterior: Posterior, history: SavedModel) -> float:
    return posterior.retention.get(history_name(history.card), {}).get("strength", 0.0)


def earlier_teammates(posterior: Posterior, matches: Matches, histories: Sequence[SavedModel]) -> np.ndarray:
    """Who was picked with whom in the histories' matches, weighted by how much of the strengths was kept."""
    games = np.zeros((posterior.size, posterior.size))
    for history in histories:
        games += _strength_kept(posterior, history) ** 2 * padded(history.teammate_games, games.shape)
    share = _history_share(posterior, matches)
    teams = 2 * len(matches) * share / (1 - share)
    return games * teams * TEAM_SIZE * (TEAM_SIZE - 1) / games.sum() if games.any() else games


def with_posterior(model: SavedModel, posterior: Posterior) -> SavedModel:
    """Only a warm-started model holds the teacher's terms, so only it stores their variances and evidence."""
    card = replace(model.card, patches=posterior.patches, retention=posterior.retention, reworked=posterior.reworked)
    warm = card.config["warm_start"]
    games = posterior.games if posterior.retention else (None, None)  # otherwise they are the model's own counts
    of_terms = (posterior.unexplained, posterior.settled) if warm else (None, None)
    evidence = Evidence(*(None if table is None else table.float().numpy() for table in (*games, *of_terms)))
    return replace(model, card=card, evidence=evidence, uncertainty=posterior.uncertainty if warm else None)


def with_patch_counts(model: SavedModel, newest: Matches, same_patch: Sequence[SavedModel]) -> SavedModel:
    """The model with pair counts for the `newest` patch, from its own matches and its histories' matches."""
    totals = asdict(count_pairs(newest, len(model.hero_games)))
    for history in same_patch:
        for name, table in asdict(history.patch_counts).items():
            totals[name] += padded(table, totals[name].shape)
    counts = PairTables(**totals)
    return model if np.array_equal(counts.enemy_games, model.pairs.enemy_games) else replace(model, patch_pairs=counts)


def leaning_on(
    histories: Sequence[SavedModel], model: SavedModel, posterior: Posterior, matches: Matches
) -> SavedModel:
    """With the histories' teammates, and with positions and game lengths that lean on them as the teacher did."""
    teammates = model.pairs.teammate_games + earlier_teammates(posterior, matches, histories)
    model = replace(model, known=replace(model.known, teammate_games=teammates.astype(np.float32)))
    if not (share := _history_share(posterior, matches)):
        return model
    main = max(histories, key=lambda history: _strength_kept(posterior, history))

    def widened(by_hero: np.ndarray) -> np.ndarray:
        return padded(by_hero, (*by_hero.shape[:-1], posterior.size))

    def blend(theirs: np.ndarray, own: np.ndarray) -> np.ndarray:
        return share * theirs + (1 - share) * own

    if main.position_rates is not None and model.position_rates is not None:
        model = replace(model, position_rates=blend(widened(main.position_rates), model.position_rates))
    if main.game_length:
        theirs = replace(main.game_length, shift=widened(main.game_length.shift))
        own = model.game_length or theirs
        model = replace(model, game_length=GameLength(*map(blend, vars(theirs).values(), vars(own).values())))
    return model
