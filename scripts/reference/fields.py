"""fields.md, from the headers that `ingest` recognises."""

from collections.abc import Iterator

from dota_draft.ingest.headers import FIELDS
from scripts.reference.descriptions import Module
from scripts.reference.markdown import code, sentence, table


def page() -> Iterator[str]:
    yield "# Fields of a file"
    yield (
        "[`ingest`](data.md) looks for each field under its own name and under the headers below, in any case and with "
        "any punctuation: `radiantwon` also stands for `Radiant Won`. Nested fields have dotted names, such as "
        "`picks.radiant`. A header in brackets counts only if nine values in ten fit. `--column FIELD=HEADER` names "
        "any other."
    )
    tables = {"Of a match": "MATCH_FIELDS", "Of a player, pick or team, as a row or in a list": "ENTRY_FIELDS"}
    for heading, name in tables.items():
        rows = []
        for field, values in Module("ingest.headers").entries(name).items():
            sure, guessed = (", ".join(map(code, headers.split())) for headers in FIELDS[field])
            rows.append([code(field), sentence(values), f"{sure} ({guessed})" if guessed else sure])
        yield from (f"## {heading}", table(["Field", "Values", "Other headers"], rows))
