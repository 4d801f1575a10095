"""The user's `--column FIELD=HEADER` choices, which override detection in any table that has that header."""

from collections.abc import Mapping, Sequence

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown
from dota_draft.ingest.headers import FIELDS, TEAM, TEAMS, header_key, meanings, side_of
from dota_draft.ingest.tables import Fields

ColumnOptions = Mapping[str, str | Sequence[str] | None] | Sequence[str]


class ColumnMap:
    def __init__(self, options: ColumnOptions = ()) -> None:
        if isinstance(options, Mapping):
            joined = {name: each if isinstance(each, str) else ",".join(each or ()) for name, each in options.items()}
            options = [f"{name}={header}" for name, header in joined.items()]
        self.chosen: dict[str, str] = {}
        for option in [options] if isinstance(options, str) else options:
            name, equals, header = option.partition("=")
            if not equals:
                raise UserError(f"--column {option} needs the form FIELD=HEADER, such as radiant_win=outcome.")
            if name not in FIELDS:
                raise unknown("--column field", name, FIELDS)
            if self.chosen.setdefault(name, header) != header:
                raise UserError(f"--column {name} is given twice. Keep one.")
        self.ignored = {name for name, header in self.chosen.items() if not header}
        # Choices whose header no table has had so far.
        self.unmet = {name: header for name, header in self.chosen.items() if header}

    def choices(self, headers: Sequence[str]) -> Fields:
        """A dotted header may leave out the start of its path, and the envelope around the records."""

        def find(wanted: str) -> str:
            path = wanted.split(".")
            for key in (header_key("".join(path[depth:])) for depth in range(len(path))):
                if found := [header for header in headers if header_key(header) == key]:
                    return wanted if wanted in found else found[0]
            return next((header for header in headers if header.endswith(f".{wanted}")), "")

        fields = {}
        for name, wanted in self.chosen.items():
            five = name in (*TEAMS, "hero") and wanted.count(",") == TEAM_SIZE - 1
            if wanted and all(found := list(map(find, wanted.split(",") if five else [wanted]))):
                fields[TEAM if five and name == "hero" else name] = found
                self.unmet.pop(name, None)
        return fields

    def header_score(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: first by the fields that it names, then by having several cells."""
        worded = {cell for cell in cells if len(cell) < 200 and any(map(str.isalpha, cell))}
        chosen = set(map(header_key, ",".join(self.chosen.values()).split(",")))
        named = sum(bool(meanings(cell)) or side_of(cell) is not None or header_key(cell) in chosen for cell in worded)
        return named, min(sum(map(bool, cells)), 3)
