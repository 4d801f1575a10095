"""Small made-up tables of matches."""

import csv
import io
import itertools
import random

from dota_draft.draft.heroes import roster
from dota_draft.ingest.intake import ingest

_names = (f"s{number}" for number in itertools.count())


def make_matches(count=30, seed=0):
    rng, matches = random.Random(seed), []
    for index in range(count):
        heroes = rng.sample(sorted(roster()), 10)
        matches.append(
            {
                "match_id": 8_900_000_001 + 7 * index,
                "start_time": 1_785_000_000 + 3600 * index,
                "duration": rng.randint(1200, 4000),
                "game_mode": 22,
                "lobby_type": 7,
                "avg_rank_tier": 10 * rng.randint(1, 7) + rng.randint(1, 5),
                "radiant_win": rng.random() < 0.5,
                "radiant_team": heroes[:5],
                "dire_team": heroes[5:],
            }
        )
    return matches


def as_csv(records, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def ingest_content(folder, content, file="matches.csv", columns=(), name=None, **cohort):
    (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ingest(folder / file, name or next(_names), columns=columns, **cohort)
