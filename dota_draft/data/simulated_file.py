"""Simulated matches as a CSV file, for trying `ingest` without real ones."""

from pathlib import Path

import polars as pl

from dota_draft.data.simulator import MAX_MATCHES, MIN_MATCHES, Simulation, simulate
from dota_draft.data.snapshot import SIMULATED_BY
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import require
from dota_draft.home import write_output


def write_simulated(output: str | Path, count: int, seed: int) -> Path:
    """With OpenDota's headers, and a column by which `ingest` knows that the matches are not real."""
    require("matches", count, whole=True, at_least=MIN_MATCHES, at_most=MAX_MATCHES)
    require("seed", seed, whole=True, at_least=0, below=2**32)
    matches = simulate(Simulation(count, seed))
    frame = pl.DataFrame(
        {
            "match_id": matches.match_id,
            "radiant_team": matches.heroes[:, :TEAM_SIZE],
            "dire_team": matches.heroes[:, TEAM_SIZE:],
            "radiant_win": matches.radiant_win,
            "avg_rank_tier": 10 * matches.bracket + 3,  # three stars
        }
    )
    teams = pl.col("radiant_team", "dire_team").cast(pl.List(pl.String)).list.join(",")
    frame = frame.with_columns(teams, pl.lit("dota-draft").alias(SIMULATED_BY))
    return write_output(output, "simulated.csv", frame.write_csv().encode())
