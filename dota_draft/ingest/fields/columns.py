"""The user's `--column` choices, and the layouts that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown
from dota_draft.ingest.fields.finding import find_layout
from dota_draft.ingest.fields.layouts import TEAM, Layout
from dota_draft.ingest.headers import FIELDS, TEAMS, header_key, meanings, side_of


@dataclass
class ColumnMap:
    """The user's `--column FIELD=HEADER` choices, which win wherever their header exists."""

    chosen: dict[str, str] = field(default_factory=dict)  # an empty header ignores the field
    used: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, options: Mapping[str, str | Sequence[str] | None] | Sequence[str]) -> "ColumnMap":
        """From the command line's FIELD=HEADER, or from a mapping."""
        if isinstance(options, Mapping):
            joined = {name: each if isinstance(each, str) else ",".join(each or ()) for name, each in options.items()}
            options = [f"{name}={header}" for name, header in joined.items()]
        chosen: dict[str, str] = {}
        for option in [options] if isinstance(options, str) else options:
            name, equals, header = option.partition("=")
            if not equals:
                raise UserError(f"--column {option} needs the form FIELD=HEADER, such as radiant_win=outcome.")
            if name not in FIELDS:
                raise unknown("--column field", name, FIELDS)
            if chosen.setdefault(name, header) != header:
                raise UserError(f"--column {name} is given twice. Keep one.")
        return cls(chosen)

    def choices(self, headers: Sequence[str]) -> Layout:
        """A dotted header may leave out the start of its path, and the envelope around the records."""

        def find(wanted: str) -> str | None:
            path = wanted.split(".")
            for key in (header_key("".join(path[depth:])) for depth in range(len(path))):
                if found := [header for header in headers if header_key(header) == key]:
                    return wanted if wanted in found else found[0]
            return next((header for header in headers if header.endswith(f".{wanted}")), None)

        layout = {}
        for name, wanted in self.chosen.items():
            five = name in (*TEAMS, "hero") and wanted.count(",") == TEAM_SIZE - 1
            found = [find(part) for part in (wanted.split(",") if five else [wanted])]
            if wanted and None not in found:
                layout[TEAM if five and name == "hero" else name] = [str(header) for header in found]
                self.used.add(name)
        return layout

    def header_score(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: by the fields that it names, then by having several cells."""
        worded = {cell for cell in cells if len(cell) < 200 and any(map(str.isalpha, cell))}
        known = [cell for cell in worded if meanings(cell) or side_of(cell) is not None]
        chosen = set(map(header_key, ",".join(self.chosen.values()).split(",")))
        known += [cell for cell in worded if header_key(cell) in chosen]
        return len(known), min(sum(map(bool, cells)), 3)

    def layout(self, sample: pl.DataFrame) -> Layout:
        ignored = {name for name, header in self.chosen.items() if not header}
        return find_layout(sample, self.choices(sample.columns), ignored)

    def check_used(self) -> None:
        for name, header in self.chosen.items():
            if header and name not in self.used:
                raise UserError(f"--column {name}={header}: no file has that header.")
