"""Made-up columns of every kind, for any matches. They say nothing of who won."""

import numpy as np

from dota_draft.data.columns import Column, Kind

PICKS_BEFORE_BANS = (0, 0, 4, 4, 8, 8)


def with_sample_columns(matches, players=200, seed=0):
    """`write_snapshot` adds rating, games and games_on_hero. About a tenth of each column is missing."""
    random, count = np.random.default_rng(seed), len(matches)

    def with_gaps(values, missing):
        return np.where(random.random(values.shape) < 0.1, missing, values)

    ranking = random.random((count, matches.table_size()))
    np.put_along_axis(ranking, matches.heroes, 2, axis=1)  # picked heroes come last
    banned = ranking[:, 1:].argsort(axis=1)[:, : len(PICKS_BEFORE_BANS)] + 1
    bans = np.stack(np.broadcast_arrays(banned, np.arange(banned.shape[1]) % 2, PICKS_BEFORE_BANS), axis=-1)
    bans[random.random(count) < 0.1] = 0
    player = random.random((count, players)).argsort(axis=1)[:, :10] + 1
    return matches.with_columns(
        region=Column.category(with_gaps(random.choice(["china", "europe", "peru"], count), "")),
        ping=Column.number(with_gaps(random.normal(60, 20, count), np.nan)),
        lane=Column.category(with_gaps(random.choice(["mid", "off", "safe"], (count, 10)), "")),
        party_size=Column.number(with_gaps(random.integers(1, 6, (count, 10)), np.nan)),
        kills=Column.number(with_gaps(random.poisson(7, (count, 10)), np.nan), after_game=True),
        player=Column(with_gaps(player, 0).astype(np.int32), Kind.IDENTITY),
        bans=Column(bans.astype(np.int16), Kind.BANS),
    )
