"""Rewrite the shipped hero and patch tables from OpenDota, which mirrors `dotaconstants` (MIT).

python scripts/refresh_constants.py [BASE_URL]
"""

import sys

from dota_draft.collect import OPENDOTA
from dota_draft.collect.constants import fetch_tables
from dota_draft.collect.opendota import connect
from dota_draft.draft.constants import shipped_table, write_rows
from dota_draft.terminal import plain_errors

if __name__ == "__main__":
    with plain_errors(), connect(sys.argv[1] if len(sys.argv) > 1 else OPENDOTA, key="", max_calls=None) as api:
        for name, rows in fetch_tables(api).items():
            write_rows(shipped_table(name), rows)
