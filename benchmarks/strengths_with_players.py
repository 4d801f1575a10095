"""Does allowing for the players change which heroes look strong?

python benchmarks/strengths_with_players.py SNAPSHOT    # one that was ingested with --keep player

It compares the strengths of two linear models, with and without the players' ratings and games. As a yardstick, it
also compares two models without them that trained on different halves of the matches.
"""

import argparse

import polars as pl

from dota_draft import api

FEWEST_GAMES = 200
TOP = 10


def strengths(snapshot: str, **settings: object) -> pl.DataFrame:
    run = api.train(snapshot=snapshot, arch="linear", mask="complete", **settings)
    return run.model.strengths.select("hero", "games", "strength")


def side_by_side(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    both = first.join(second.select("hero", other="strength"), on="hero").filter(pl.col("games") >= FEWEST_GAMES)
    return both.with_columns(change=pl.col("other") - pl.col("strength"))


def agreement(both: pl.DataFrame) -> str:
    correlation = both.select(pl.corr("strength", "other", method="spearman")).item()
    first, second = (set(both.top_k(TOP, by=column)["hero"]) for column in ("strength", "other"))
    return (
        f"{len(both)} heroes, rank correlation {correlation:.2f}, {len(first & second)} of the top {TOP} shared, "
        f"spread of strengths {both['strength'].std():.3f} and {both['other'].std():.3f} logits, "
        f"of their differences {both['change'].std():.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("snapshot")
    snapshot = parser.parse_args().snapshot
    players = side_by_side(strengths(snapshot), strengths(snapshot, inputs=["rating", "games"]))
    halves = side_by_side(*(strengths(snapshot, folds=2, fold=fold) for fold in range(2)))
    print(f"Without and with the players: {agreement(players)}")
    print(f"Two halves of the matches:    {agreement(halves)}")
    print(players.top_k(TOP, by=pl.col("change").abs()).rename({"other": "with players"}))


if __name__ == "__main__":
    main()
