"""From pieces of tables to one set of typed columns, refusing a source that has been misunderstood."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from dota_draft.errors import UserError
from dota_draft.ingest.fields.winners import check_winners
from dota_draft.ingest.parsing import Parsed, parse_piece
from dota_draft.ingest.rejects import STEP, Rejects
from dota_draft.ingest.tables import ROW_BITS, Piece, naming, series_of
from dota_draft.terminal import progress_bar


class _GrowingColumns:
    """Columns that grow in place; joining the pieces at the end would hold them all twice."""

    def __init__(self) -> None:
        self.buffers: dict[str, bytearray] = defaultdict(bytearray)
        self.row_types: dict[str, np.dtype] = {}
        self.count = 0

    def append(self, parsed: Parsed) -> None:
        """A column that only some pieces have is zero in the others."""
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


def _check_understood(kept: Counter[bool], dropped: Counter[str], examples: dict[str, str]) -> None:
    """`kept` counts rows by whether Radiant won. Where much cannot be read, they would be a biased few."""
    for reason, example in examples.items():
        if dropped[reason] >= 10 and dropped[reason] > kept.total():
            field = reason.removeprefix("unreadable_").replace("winner", "radiant_win")
            fix = f"Convert it, name another with --column {field}=HEADER, or ignore it with --column {field}="
            if field == "row":
                fix = "Export the file again."
            raise UserError(f"most rows have an unreadable {field}, such as {example}. {fix}")
    check_winners(kept[True], kept[False], dropped, examples)


def _source_index(piece: Piece) -> int:
    return int(piece.positions[0]) >> ROW_BITS


def _judged_together(source: str) -> str:
    """The records of a series of JSON files come grouped by their keys, and not file by file."""
    return series_of(source) if source.lower().removesuffix(".gz").endswith(("json", "jsonl")) else source


def gather(sources: Sequence[str], pieces: Iterable[Piece], rejects: Rejects) -> Parsed:
    """The rows that have a line-up and a winner. The rest go to `rejects`."""
    columns, all_kept = _GrowingColumns(), Counter[bool]()
    with progress_bar() as progress:
        task = progress.add_task("Reading", total=len(sources))
        filled = (piece for piece in pieces if len(piece.positions))
        for _, together in groupby(filled, lambda piece: _judged_together(sources[_source_index(piece)])):
            kept, before = Counter[bool](), rejects.counts.copy()
            for piece in together:
                index = _source_index(piece)
                with naming(sources[index]):
                    parsed, rejected = parse_piece(piece)
                    columns.append(parsed)
                    if rejected is not None:
                        rejects.add(rejected)
                    wins = int(np.count_nonzero(parsed["radiant_win"]))
                    kept.update({True: wins, False: len(parsed["radiant_win"]) - wins})
                    if (rejects.counts - before).total() > STEP:  # no need to read a huge file to its end
                        _check_understood(kept, rejects.counts - before, rejects.examples)
                progress.update(task, description=f"Read {columns.count:,} matches", completed=index)
            with naming(sources[index]):
                _check_understood(kept, rejects.counts - before, rejects.examples)
            all_kept += kept
    if not columns.row_types:
        raise UserError(f"There are no rows in {', '.join(sources[:3])}.")
    check_winners(all_kept[True], all_kept[False], rejects.counts, rejects.examples)  # as with one match a file
    return columns.arrays()
