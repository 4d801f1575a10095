"""From a piece of a table to typed rows with a line-up and a winner, and the rest with their reasons."""

import numpy as np
import polars as pl

from dota_draft.draft.heroes import MAX_HERO_ID
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.columns import TEAMS, WINNERS
from dota_draft.ingest.readers import NESTED, Piece
from dota_draft.ingest.traces import Pick, clean_trace, read_picks, read_players
from dota_draft.ingest.values import ABSENT, BLANKS, EMPTY, NUMBERS, UNREADABLE, as_text, team_heroes
from dota_draft.ingest.winners import radiant_wins

# Columns of one length: heroes (n, 10), radiant_win, trace, position, and each of `cells.NUMBERS`.
Parsed = dict[str, np.ndarray]
REJECTED_COLUMNS = ("position", "reason", "value", "match_id", "radiant_team", "dire_team", "radiant_win")
ROW_BITS = 40  # a row's position is its source's index above these bits, and its number in them
BLANK = "blank_row"


def _lineup(picks: list[Pick]) -> list[int]:
    teams = [[hero for side, hero in picks if side == wanted and 0 <= hero <= MAX_HERO_ID] for wanted in (0, 1)]
    return teams[0] + teams[1] if list(map(len, teams)) == [TEAM_SIZE] * 2 else [EMPTY] * 10


def _heroes(piece: Piece, picks: list[list[Pick] | None]) -> np.ndarray:
    """(n, 10): who played, else the team columns, else the picks if there are exactly five a side."""
    if all(team in piece.cells for team in TEAMS):
        heroes = np.hstack([team_heroes(piece.cells[team]) for team in TEAMS])
    else:
        heroes = np.array([_lineup(listed or []) for listed in picks or [None] * len(piece.rows)], dtype=np.int16)
    for column in piece.cells.get("players", ()):
        for row, players in enumerate(map(read_players, column.to_list())):
            if players:
                heroes[row] = _lineup(players)
    heroes = np.ascontiguousarray(heroes)
    heroes.reshape(-1, TEAM_SIZE).sort()
    return heroes


def has_repeat(heroes: np.ndarray) -> np.ndarray:
    slots = np.ascontiguousarray(heroes.T)
    return np.any([(slots[slot + 1 :] == slots[slot]).any(0) for slot in range(9)], axis=0)


def _rejected(piece: Piece, at: np.ndarray, reasons: np.ndarray, fields: np.ndarray) -> pl.DataFrame:
    """Rows as they were written, each with its reason and the cell at fault."""
    text = {
        name: pl.select(
            pl.concat_str([as_text(c.gather(at)) for c in columns], separator=",", ignore_nulls=True)
        ).to_series()
        for name, columns in piece.cells.items()
        if name not in NESTED
    }
    if piece.broken is not None:
        text["row"] = piece.broken.gather(at).fill_null("")
    text = {"radiant_win" if name in WINNERS else name: column for name, column in text.items()}
    frame = pl.DataFrame({"number": piece.rows[at], "reason": reasons, "field": fields, **text})
    blank = pl.all_horizontal(pl.col(text).str.strip_chars(", \t\r").str.to_lowercase().is_in(BLANKS))
    return frame.select(
        position="number",
        reason=pl.when(blank).then(pl.lit(BLANK)).otherwise("reason"),
        value=pl.coalesce(pl.when(pl.col("field") == name).then(name) for name in text),
        **{name: pl.col(name) if name in text else pl.lit(None, pl.String) for name in REJECTED_COLUMNS[3:]},
    )


def parse_piece(piece: Piece) -> tuple[Parsed, pl.DataFrame | None]:
    count, cells = len(piece.rows), piece.cells
    picks = [read_picks(cell) for column in cells.get("picks_bans", ()) for cell in column.to_list()]
    heroes = _heroes(piece, picks)
    winner = next((radiant_wins(cells[name][0], name) for name in WINNERS if name in cells), np.full(count, EMPTY))
    rows: Parsed = {
        name: read(cells[name][0]).astype(dtype) if name in cells else np.full(count, ABSENT, dtype)
        for name, (read, dtype) in NUMBERS.items()
    }
    lowest = dict(zip(TEAMS, (heroes[:, 0], heroes[:, TEAM_SIZE]), strict=True))
    broken = np.zeros(count, bool) if piece.broken is None else piece.broken.is_not_null().to_numpy()
    faults = [  # the reason, the field at fault, and where; a row gets the first that applies
        ("unreadable_row", "row", broken),
        *((f"unreadable_{name}", name, values == UNREADABLE) for name, values in (lowest | rows).items()),
        ("unreadable_winner", "radiant_win", winner == UNREADABLE),
        *(("incomplete_lineup", team, values <= 0) for team, values in lowest.items()),
        ("repeated_hero", "", has_repeat(heroes)),
        ("no_winner", "", winner == EMPTY),
    ]
    reasons, fields, failed = zip(*faults, strict=True)
    good = ~np.any(failed, axis=0)
    rows |= {"heroes": heroes, "radiant_win": winner == 1, "position": piece.rows.astype(np.int64)}
    if picks:
        rows |= {"trace": np.zeros((count, 10), np.int8), "trace_state": np.zeros(count, np.int8)}
        for row in np.flatnonzero(good):
            rows["trace_state"][row], slots = clean_trace(picks[row], heroes[row].tolist(), rows["game_mode"][row])
            rows["trace"][row, : len(slots)] = slots
    if good.all():
        return rows, None
    bad = np.flatnonzero(~good)
    first = np.argmax([where[bad] for where in failed], axis=0)
    rejected = _rejected(piece, bad, np.array(reasons)[first], np.array(fields)[first])
    return {name: column[good] for name, column in rows.items()}, rejected
