"""Small made-up tables of matches."""

import csv
import io
import itertools
import json
import random
import sqlite3
from contextlib import closing

import xlsxwriter

from dota_draft.draft.heroes import roster
from dota_draft.ingest.intake import ingest

_names = (f"s{number}" for number in itertools.count())
_hashes = {}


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


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(frame):
    frame.write_parquet(stored := io.BytesIO())
    return stored.getvalue()


def _cell(value):
    return str(value) if isinstance(value, list | dict) else value


def database(tables):
    """The bytes of an SQLite file."""
    with closing(sqlite3.connect(":memory:")) as sql:
        for name, records in tables.items():
            sql.execute(f"CREATE TABLE [{name}] ({', '.join(f'[{header}]' for header in records[0])})")
            rows = [list(map(_cell, record.values())) for record in records]
            sql.executemany(f"INSERT INTO [{name}] VALUES ({', '.join('?' * len(records[0]))})", rows)
        sql.commit()
        return sql.serialize()


def workbook(sheets):
    """The bytes of an xlsx file, from each sheet's rows."""
    with xlsxwriter.Workbook(stored := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, list(map(_cell, row)))
    return stored.getvalue()


def mutate(content, rng):
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    junk = [b'"', b",", b"\n", b"[", b"}", b"\0", b"\xff", b"-", b"9" * 30, b"null", b"1e999", b"\\ud800", b"", b"."]
    for _ in range(rng.choice([1, 2, 10])):
        at = rng.randrange(min(len(data), rng.choice([200, 10**6])) + 1)
        data[at : at + rng.choice([0, 1, 1, 20])] = rng.choice([*junk, rng.randbytes(1)])
    return bytes(data)


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def ingest_files(home, files, **options):
    """Write the files to a new folder, and ingest that."""
    (folder := home / (name := next(_names))).mkdir()
    for file, content in files.items():
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ingest(folder, name, **options)


def hash_of(home, matches):
    """Of these matches written plainly. It is the same in every home, so it is worked out once."""
    if (text := as_lines(matches)) not in _hashes:
        _hashes[text] = ingest_files(home, {"plain.jsonl": text}).hash
    return _hashes[text]


def ingest_content(folder, content, file="matches.csv", columns=(), name=None, **cohort):
    (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ingest(folder / file, name or next(_names), columns=columns, **cohort)
