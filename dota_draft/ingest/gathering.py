"""From blocks to one set of typed columns, refusing a source that has been misunderstood."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from dota_draft.draft.heroes import MAX_HERO_ID, roster
from dota_draft.errors import UserError
from dota_draft.ingest.cohort import MIN_DURATION
from dota_draft.ingest.fields.winners import is_lopsided
from dota_draft.ingest.headers import shown
from dota_draft.ingest.keeping.keeper import Keeper
from dota_draft.ingest.parsing import INCOMPLETE, Parsed, parse_block
from dota_draft.ingest.rejects import Rejects
from dota_draft.ingest.tables import ROW_BITS, Block, naming, series_of
from dota_draft.terminal import progress_bar

MANY = 10  # fewer faults than this may be chance


class _GrowingColumns:
    """Columns that grow in place; joining the blocks at the end would hold them all twice."""

    def __init__(self) -> None:
        self.buffers: dict[str, bytearray] = defaultdict(bytearray)
        self.row_types: dict[str, np.dtype] = {}
        self.count = 0

    def append(self, parsed: Parsed) -> None:
        """A column that only some blocks have is zero in the others."""
        added = len(parsed["position"])
        for name, column in parsed.items():
            if name not in self.row_types:
                self.row_types[name] = np.dtype((column.dtype, column.shape[1:]))
                self.buffers[name] += bytes(self.count * self.row_types[name].itemsize)
        for name, row_type in self.row_types.items():
            self.buffers[name] += parsed[name].tobytes() if name in parsed else bytes(added * row_type.itemsize)
        self.count += added

    def arrays(self) -> Parsed:
        return {name: np.frombuffer(self.buffers[name], row_type) for name, row_type in self.row_types.items()}


def _check_winners(radiant: int, dire: int, dropped: Counter[str], examples: dict[str, str]) -> None:
    """Refuse if the rows dropped for having no winner may all be one side's wins, judging by the wins in the other
    rows.
    """
    known, unreadable = radiant + dire, dropped["unreadable_winner"]
    unknown = unreadable + dropped["no_winner"] + dropped["unreadable_row"]
    one_sided = is_lopsided(radiant, known) and unknown >= known / 10
    if one_sided or (unreadable >= 5 and unreadable >= known / 50):
        cause = f"an unreadable winner, such as {examples['unreadable_winner']}" if unreadable else "no winner"
        raise UserError(
            f"{unknown:,} rows have {cause}, and Radiant won {radiant:,} of the other {known:,}. "
            "Dropping them could drop one side's wins. Write true or false in each, or delete those rows."
        )


class _Tally:
    """What one source gave. A source that was misunderstood would give wrong matches, or a biased few."""

    def __init__(self, rejects: Rejects) -> None:
        self.rejects, self.dropped_before, self.misread_before = rejects, rejects.counts.copy(), rejects.misread.copy()
        self.kept = self.radiant_wins = self.timed = self.too_short = 0
        self.duration_header = ""
        self.picks = np.zeros(MAX_HERO_ID + 1, int)  # by hero id

    def add(self, block: Block, parsed: Parsed) -> None:
        if "duration" in block.cells:
            self.duration_header = block.cells["duration"][0].name
        self.kept += len(parsed["radiant_win"])
        self.radiant_wins += int(np.count_nonzero(parsed["radiant_win"]))
        self.timed += int(np.count_nonzero(timed := parsed["duration"] > 0))
        self.too_short += int(np.count_nonzero(timed & (parsed["duration"] <= MIN_DURATION)))
        self.picks += np.bincount(parsed["heroes"].ravel("K"), minlength=len(self.picks))

    def check(self) -> None:
        self._check_most_were_read()
        dropped = self.rejects.counts - self.dropped_before
        _check_winners(self.radiant_wins, self.kept - self.radiant_wins, dropped, self.rejects.examples)
        strangers = np.setdiff1d(np.flatnonzero(self.picks), list(roster()))
        if len(strangers) > MANY and (share := self.picks[strangers].sum() / self.picks.sum()) > 0.3:
            raise UserError(
                f"its hero ids are not Valve's: {share:.0%} of its picks have an id that no hero has, such as "
                f"{strangers[-1]}. The rest may mean other heroes too. Write Valve's ids or the heroes' names."
            )
        if self.too_short >= MANY and self.too_short > 0.9 * self.timed:
            raise UserError(
                f"column {shown(self.duration_header)} is not a game's whole length in seconds: nearly all are under "
                "six minutes. Name another with --column duration=HEADER, or ignore it with --column duration="
            )

    def _check_most_were_read(self) -> None:
        for reason, count in (self.rejects.misread - self.misread_before).items():
            if count >= MANY and count > self.kept:
                field = reason.removeprefix("unreadable_").replace("winner", "radiant_win")
                fault = f"an unreadable {field}"
                fix = f"Convert it, name another with --column {field}=HEADER, or ignore it with --column {field}="
                if field == "row":
                    fix = "Export the file again."
                if reason == INCOMPLETE:
                    fault = "a line-up that does not read as five heroes a side"
                    fix = "Check how heroes and sides are written, or delete those rows."
                raise UserError(f"most rows have {fault}, such as {self.rejects.examples[reason]}. {fix}")


def _source_index(block: Block) -> int:
    return int(block.positions[0]) >> ROW_BITS


def _judged_together(source: str) -> str:
    """A series of JSON files is checked as one source, since its records come grouped by keys and not by file."""
    return series_of(source) if source.lower().removesuffix(".gz").endswith(("json", "jsonl")) else source


def gather(sources: Sequence[str], blocks: Iterable[Block], rejects: Rejects, keeper: Keeper) -> Parsed:
    """The rows that have a line-up and a winner. The rest go to `rejects`."""
    columns = _GrowingColumns()
    with progress_bar() as progress:
        task = progress.add_task("Reading", total=len(sources))
        filled = (block for block in blocks if len(block.positions))
        for _, together in groupby(filled, lambda block: _judged_together(sources[_source_index(block)])):
            tally = _Tally(rejects)
            for block in together:
                index = _source_index(block)
                with naming(sources[index]):
                    parsed, rejected = parse_block(block, keeper)
                columns.append(parsed)
                tally.add(block, parsed)
                if rejected is not None:
                    rejects.add(rejected)
                progress.update(task, description=f"Read {columns.count:,} matches", completed=index)
            with naming(sources[index] + " and the tables joined to it" * bool(block.joined)):
                tally.check()
    if not columns.row_types:
        raise UserError(f"There are no rows in {', '.join(sources[:3])}.")
    parsed = columns.arrays()
    wins = int(np.count_nonzero(parsed["radiant_win"]))
    _check_winners(wins, columns.count - wins, rejects.counts, rejects.examples)  # as with one match a file
    return parsed
