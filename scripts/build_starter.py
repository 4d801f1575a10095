"""Rebuild the model that ships with the package, from the two files whose licences allow it.

python scripts/build_starter.py public-2026.csv.gz uci-2016.zip
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from dota_draft import api
from dota_draft.models import STARTER, STARTER_FILE
from dota_draft.models.saved import Evidence, SavedModel

CREDITS = [
    "Public matches of 2026-07-29 from github.com/sradowana-ux/dota-balance-audit "
    "(MIT, Copyright (c) 2026 Radowana Binta Shaamim)",
    "Tridgell 2016, Dota2 Games Results, UCI Machine Learning Repository, doi:10.24432/C5W593 (CC BY 4.0)",
]
MOST_BYTES = 1_000_000
# The UCI file has neither ids nor dates. These bounds let the overlap guard tell later matches from its own.
UCI_TIMES = [int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2016, 2017)]
UCI_IDS = [10**8, 4 * 10**9]


def as_starter(model: SavedModel) -> SavedModel:
    card, (uci, public) = model.card, model.card.lineage
    (kept,) = card.retention.values()
    overrides = ["recipe=best", "snapshot=public-2026", "history=uci-2016", "refit=true"]
    card = replace(
        card,
        run_id=STARTER,
        run_name="shipped with dota-draft",
        config=card.config | {"history": "uci-2016", "overrides": overrides},
        lineage=[replace(uci, start_times=UCI_TIMES, match_ids=UCI_IDS), public],
        retention={"uci-2016": kept},
        credits=CREDITS,
    )
    # The rest of the evidence serves only matches of the same fortnight, and its own counts of teammates will do.
    heroes, pairs = model.evidence.hero_evidence, model.evidence.pair_evidence
    evidence = Evidence(heroes, None if pairs is None else pairs.astype(np.float16))  # three digits are plenty
    return replace(model, card=card, evidence=evidence, known=replace(model.known, teammate_games=None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("uci", type=Path)
    files = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DOTA_DRAFT_HOME"] = home
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        with zipfile.ZipFile(files.uci) as archive:
            api.ingest(archive.extract("dota2Train.csv", home), "uci-2016")
        api.ingest(files.public, "public-2026")
        subprocess.run([sys.executable, Path(__file__).with_name("learn_positions.py"), "public-2026"], check=True)
        settings = {"recipe": "best", "refit": True, "precision": "float32", "device": "cpu"}
        history = api.train(snapshot="uci-2016", **settings)
        as_starter(api.train(snapshot="public-2026", history=history, **settings).model).save(STARTER_FILE)
    size = STARTER_FILE.stat().st_size
    if size >= MOST_BYTES:
        raise SystemExit(f"{STARTER_FILE} has {size:,} bytes, and must stay under {MOST_BYTES:,}.")
    print(f"Wrote {STARTER_FILE} ({size:,} bytes)")


if __name__ == "__main__":
    main()
