"""Time and peak memory of `dota-draft ingest` on files of made-up matches, all of which are kept.

python benchmarks/ingest_scale.py                          # every kind at its default size; needs 5 GB of scratch space
python benchmarks/ingest_scale.py listing=2770000 --against FOLDER    # also another checkout, on the same files

listing: a CSV with OpenDota's twelve columns, a row a match.
details: JSON Lines with `players` and `picks_bans`, about 2 kB a match.
players: matches.csv, and players.csv with ten rows a match in no order.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

MATCHES = {"listing": 27_700_000, "details": 500_000, "players": 1_000_000}
PICK_ORDER = [0, 5, 6, 1, 2, 7, 3, 8, 9, 4]  # slots, in the rounds of Ranked All Pick
PLAYER_SLOTS = [0, 1, 2, 3, 4, 128, 129, 130, 131, 132]


def made_up(count: int, step: int = 500_000) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """Matches and their (n, 10) heroes. Newest first, as listings come, with start times out of id order."""
    rng = np.random.default_rng(0)
    for start in range(0, count, step):
        age = np.arange(start, min(count, start + step))
        size = len(age)
        steps = rng.integers(1, 12, (size, 10)).cumsum(1)
        heroes = rng.permuted((rng.integers(0, 127, (size, 1)) + steps) % 127 + 1, axis=1)
        columns = {
            "match_id": 9_000_000_000 - 3 * age,
            "match_seq_num": 7_500_000_000 - 2 * age,
            "radiant_win": rng.random(size) < 0.53,
            "start_time": 1_790_000_000 - age // 6 + rng.integers(-30, 30, size),
            "duration": rng.integers(900, 4200, size),
            "lobby_type": np.full(size, 7),
            "game_mode": np.full(size, 22),
            "avg_rank_tier": 10 * rng.integers(1, 8, size) + rng.integers(1, 6, size),
            "num_rank_tier": rng.integers(1, 11, size),
            "cluster": rng.integers(100, 400, size),
        }
        yield pl.DataFrame(columns), heroes


def write_listing(folder: Path, count: int) -> None:
    with (folder / "matches.csv").open("wb") as file:
        for matches, heroes in made_up(count):
            teams = {
                name: pl.format("[{}, {}, {}, {}, {}]", *(pl.lit(pl.Series(slot)) for slot in team.T))
                for name, team in (("radiant_team", heroes[:, :5]), ("dire_team", heroes[:, 5:]))
            }
            matches.with_columns(**teams).write_csv(file, include_header=not file.tell())


def write_details(folder: Path, count: int) -> None:
    bans = [{"is_pick": False, "hero_id": 20 + ban, "team": ban % 2, "order": 10 + ban} for ban in range(7)]
    unused = {"leaver_status": 0, "rank_tier": 32, "randomed": False}
    with (folder / "matches.jsonl").open("w") as file:
        for matches, lineups in made_up(count, 20_000):
            for match, heroes in zip(matches.iter_rows(named=True), lineups.tolist(), strict=True):
                picks = [
                    {"is_pick": True, "hero_id": heroes[slot], "team": slot // 5, "order": order}
                    for order, slot in enumerate(PICK_ORDER)
                ]
                players = [
                    {"player_slot": slot, "hero_id": hero, **unused}
                    for slot, hero in zip(PLAYER_SLOTS, heroes, strict=True)
                ]
                print(json.dumps(match | {"picks_bans": picks + bans, "players": players}), file=file)


def write_players(folder: Path, count: int) -> None:
    matches, heroes = next(made_up(count, count))
    matches.write_csv(folder / "matches.csv")
    rng = np.random.default_rng(1)
    players = {
        "match_id": np.repeat(matches["match_id"].to_numpy(), 10),
        "account_id": rng.integers(0, 10**9, heroes.size),
        "hero_id": heroes.ravel(),
        "player_slot": np.tile(PLAYER_SLOTS, count),
        **{name: rng.integers(0, 30, heroes.size, np.int8) for name in ("kills", "deaths", "assists", "level")},
    }
    pl.DataFrame(players)[rng.permutation(heroes.size)].write_csv(folder / "players.csv")


def measure(files: Path, checkout: Path) -> str:
    """The whole command, in a new process. Peak memory is right on Linux."""
    command = [sys.executable, "-m", "dota_draft.cli", "ingest", str(files), "--name", "scale", "--json"]
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=checkout, env=os.environ | {"DOTA_DRAFT_HOME": home}, stdout=subprocess.PIPE
        ) as run:
            printed = run.stdout.read()
            usage = os.wait4(run.pid, 0)[2]
        seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    if not printed:
        return "refused"
    summary = json.loads(printed)
    return (
        f"{summary['kept']:,} kept, hash {summary['hash'][:8]}: {seconds:.1f} s ({summary['kept'] / seconds:,.0f} a "
        f"second), {cpu:.1f} s of CPU, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND[=MATCHES]", default=list(MATCHES))
    parser.add_argument("--against", type=Path, help="another checkout, to measure on the same files")
    options = parser.parse_args()
    writers = {"listing": write_listing, "details": write_details, "players": write_players}
    for kind, _, count in (each.partition("=") for each in options.kinds):
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1, get_context("spawn")) as writer:  # a child inherits its parent's peak memory
                writer.submit(writers[kind], Path(folder), int(count or MATCHES[kind])).result()
            size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e9
            for checkout in filter(None, [Path(__file__).parents[1], options.against]):
                print(f"{kind} ({size:.2f} GB), {checkout.name}: {measure(Path(folder), checkout)}", flush=True)


if __name__ == "__main__":
    main()
