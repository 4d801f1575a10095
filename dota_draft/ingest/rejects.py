"""The rows that an ingest drops: counted by reason, and listed in `data/rejected/NAME.csv`."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from filelock import FileLock

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.home import home
from dota_draft.ingest.headers import shown
from dota_draft.ingest.parsing import BLANK, INCOMPLETE, Parsed
from dota_draft.ingest.tables import ROW_BITS
from dota_draft.ingest.values import defused

STEP = 500_000  # rows handled at a time, where a copy of all would be large


def rejected_folder() -> Path:
    return home() / "data" / "rejected"


class Rejects:
    """The list grows in a nameless file, which no crash can leave behind."""

    def __init__(self, file: IO[bytes], sources: Sequence[str], list_filtered: bool) -> None:
        self.file, self.sources, self.list_filtered = file, pl.Series(sources, dtype=pl.String), list_filtered
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first cell at fault, by reason
        self.misread: Counter[str] = Counter()  # those of the counted rows that hold something unreadable

    def add(self, rejected: pl.DataFrame) -> None:
        """Rows with their position, reason, the value at fault, id, teams and winner."""
        position = rejected["position"]
        frame = rejected.select(
            self.sources.gather(position // 2**ROW_BITS).alias("file"),
            (position % 2**ROW_BITS).alias("row"),
            pl.exclude("position"),
        )
        self.counts.update(dict(frame["reason"].value_counts().iter_rows()))
        incomplete = (pl.col("reason") == INCOMPLETE) & pl.col("value").str.contains("[1-9A-Za-z]")
        misread = frame.filter(pl.col("reason").str.starts_with("unreadable") | incomplete)
        self.misread.update(dict(misread["reason"].value_counts().iter_rows()))
        for row in misread.unique("reason", keep="first").iter_rows(named=True):
            self.examples.setdefault(row["reason"], f"{shown(row['value'])} in row {row['row']} of {row['file']}")
        listed = frame.filter(pl.col("reason") != BLANK).with_columns(defused(pl.col(pl.String).str.slice(0, 300)))
        if listed.height:
            self.file.write(listed.write_csv(include_header=not self.file.tell()).encode())

    def add_filtered(self, parsed: Parsed, rows: np.ndarray, reason: str, column: str) -> None:
        """Sound matches that are repeats or outside the cohort, because of their value in `column`."""
        if not self.list_filtered:
            self.counts += Counter({reason: len(rows)})
            return
        for start in range(0, len(rows), STEP):
            at = rows[start : start + STEP]
            heroes = pl.DataFrame(parsed["heroes"][at], orient="row")
            value, match_id = pl.Series(parsed[column][at]), pl.Series(parsed["match_id"][at])
            self.add(
                heroes.select(
                    position=pl.Series(parsed["position"][at]),
                    reason=pl.lit(reason),
                    value=pl.when(value >= 0).then(value).cast(pl.String),
                    match_id=pl.when(match_id >= 0).then(match_id),
                    radiant_team=pl.concat_str(heroes.columns[:TEAM_SIZE], separator=" "),
                    dire_team=pl.concat_str(heroes.columns[TEAM_SIZE:], separator=" "),
                    radiant_win=pl.Series(parsed["radiant_win"][at]),
                )
            )

    def explain(self) -> str:
        counts = []
        for reason, count in self.counts.most_common():
            example = f", such as {self.examples[reason]}" if reason in self.examples else ""
            counts.append(f"{count:,} {reason.replace('_', ' ')}{example}")
        return "; ".join(counts)

    @contextmanager
    def published(self, name: str) -> Iterator[Path | None]:
        """Reserve disk space for the list before the `with` block, and publish the list only if the block succeeds."""
        path = rejected_folder() / f"{name}.csv"
        scratch = path.with_name(".partial")  # one name, so that the next run clears what a killed one left
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            try:
                listed = self.file.tell() > 0
                self.file.seek(0)
                with scratch.open("wb") as copy:
                    shutil.copyfileobj(self.file, copy)
                yield path if listed else None
                path.unlink(missing_ok=True)
                if listed:
                    scratch.rename(path)
            except OSError as error:  # NumPy's words for a full disk name neither the disk nor the file
                raise OSError(f"Could not write under {home()} ({error}). Free some space and try again.") from None
            finally:
                scratch.unlink(missing_ok=True)
