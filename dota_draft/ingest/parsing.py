"""From a block to typed rows with a line-up and a winner, and the rest with their reasons."""

import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.fields.entries import lineups, read_traces, without_bans
from dota_draft.ingest.fields.lists import holds_objects, read_lists
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.teams import team_heroes
from dota_draft.ingest.fields.times import read_times
from dota_draft.ingest.fields.winners import radiant_wins
from dota_draft.ingest.headers import LISTS, TEAMS, WINNERS
from dota_draft.ingest.keeping.keeper import Keeper
from dota_draft.ingest.tables import Block
from dota_draft.ingest.values import ABSENT, BLANKS, EMPTY, UNREADABLE, as_text

# Arrays of one length: position, heroes (n, 10), radiant_win and each of NUMBERS. Where a source has picks, also
# trace (n, 10) and trace_state; where its dates need them, date_figures; and the codes of the `Keeper`.
Parsed = dict[str, np.ndarray]
BLANK, CONFLICT, INCOMPLETE = "blank_row", "conflicting_duplicate", "incomplete_lineup"
MOST_ENTRIES = 15  # in one match, not counting bans. Clashes over heroes add a few picks, and a second game adds ten


def _sides_sorted(heroes: np.ndarray) -> np.ndarray:
    """An insertion sort of whole columns, which is ten times quicker than sorting rows of five."""
    slots = np.ascontiguousarray(heroes.T).reshape(2, TEAM_SIZE, len(heroes))
    for end in range(1, TEAM_SIZE):
        for slot in range(end, 0, -1):
            left, right = slots[:, slot - 1], slots[:, slot]
            left[:], right[:] = np.minimum(left, right), np.maximum(left, right)
    return slots.reshape(2 * TEAM_SIZE, len(heroes)).T


def _in_listed_order(picks: pl.DataFrame) -> pl.DataFrame:
    """If none of a match's picks has an order, take the order in which `picks_bans` lists them."""
    if (picks["order"] >= 0).all():
        return picks
    listed = pl.int_range(pl.len(), dtype=pl.Int32)
    has_order = ((pl.col("order") >= 0) & ~pl.col("is_ban")).any().over("row")
    return picks.with_columns(order=pl.when(has_order).then("order").otherwise(listed))


def read_draft(block: Block) -> tuple[np.ndarray, list[pl.DataFrame]]:
    """The heroes, (n, 10) with each side sorted, and every set of entries that the block has.

    The sources are trusted in this order: the players, the team columns, the picks, and other tables' entries.
    """
    count, cells = len(block.positions), block.cells
    lists = {name: read_lists(cells[name]) for name in LISTS if name in cells}
    if "picks_bans" in lists:
        lists["picks_bans"] = _in_listed_order(lists["picks_bans"])
    if not all(team in cells for team in TEAMS):
        heroes = np.full((count, 2 * TEAM_SIZE), EMPTY, np.int16)
        fallbacks = [lists["picks_bans"]] if "picks_bans" in lists else []
    elif any(holds_objects(cells[team][0]) for team in TEAMS):
        lists["teams"] = pl.concat(read_lists(cells[team][:1], side) for side, team in enumerate(TEAMS))
        heroes, fallbacks = lineups(lists["teams"], count), []
    else:
        heroes, fallbacks = np.hstack([team_heroes(cells[team], side) for side, team in enumerate(TEAMS)]), []
    settled = np.zeros(count, bool)
    if "players" in lists:
        players = without_bans(lists["players"])
        settled[players["row"]] = True
        settled[players.filter(pl.col("side") < 0)["row"]] = False
        heroes[settled] = lineups(players, count)[settled]
    for entries in (*fallbacks, *block.joined):
        if (lacking := ~settled & (heroes <= 0).any(1)).any():
            offered = lineups(entries, count)
            taken = lacking & (offered > 0).all(1)
            heroes[taken] = offered[taken]
    return _sides_sorted(heroes), [*lists.values(), *block.joined]


def read_winner(block: Block, entries: list[pl.DataFrame]) -> np.ndarray:
    """(n,) 1, 0, EMPTY or UNREADABLE: from the match's own column, else from what its players say."""
    if (field := block.layout.winner) in WINNERS:
        return radiant_wins(block.cells[field], field)
    said = np.zeros((len(block.positions), 2), bool)  # whether a player says that Dire won, and that Radiant won
    for each in entries:
        rows, wins = without_bans(each).filter(pl.col("radiant_win") >= 0).select("row", "radiant_win").to_numpy().T
        said[rows, wins] = True
    return np.select([said.all(1), said.any(1)], [UNREADABLE, said[:, 1]], EMPTY)


def has_repeat(heroes: np.ndarray) -> np.ndarray:
    slots = np.ascontiguousarray(heroes.T)
    return np.any([(slots[slot + 1 :] == slots[slot]).any(0) for slot in range(9)], axis=0)


def _best_traces(entries: list[pl.DataFrame], heroes: np.ndarray, game_mode: np.ndarray) -> Parsed:
    best: Parsed = {}
    for picks in (each for each in entries if (each["order"] >= 0).any()):
        states, traces = read_traces(picks, heroes, game_mode)
        best = best or {"trace_state": states, "trace": traces}
        better = states > best["trace_state"]
        best["trace_state"][better], best["trace"][better] = states[better], traces[better]
    return best


def _rejected(block: Block, reasons: np.ndarray, fields: np.ndarray, listed: np.ndarray) -> pl.DataFrame:
    """Rows as they were written, each with its reason, and the cell at fault or else the number of entries `listed`."""
    text = {"row": pl.Series([""] * len(reasons)) if block.broken is None else block.broken.fill_null("")}
    for name, columns in block.cells.items():
        if name in WINNERS:
            text["radiant_win"] = as_text(columns[0]).fill_null("")
        elif name in (*TEAMS, *NUMBERS) and len(columns) <= TEAM_SIZE and not holds_objects(columns[0]):
            text[name] = pl.select(pl.concat_str(map(as_text, columns), separator=",", ignore_nulls=True)).to_series()
    frame = pl.DataFrame({"position": block.positions, "reason": reasons, "field": fields, "listed": listed, **text})
    blank = pl.all_horizontal(pl.col(text).str.strip_chars(", \t\r").str.to_lowercase().is_in(BLANKS))
    entries = pl.when(pl.col("listed") > 0, pl.col("field").is_in(TEAMS)).then(pl.format("{} entries", "listed"))
    return frame.select(
        "position",
        reason=pl.when(blank, pl.col("reason") == INCOMPLETE).then(pl.lit(BLANK)).otherwise("reason"),
        value=pl.coalesce(*(pl.when(pl.col("field") == name).then(name) for name in text), entries),
        **{name: text.get(name, pl.lit(None, pl.String)) for name in ("match_id", *TEAMS, "radiant_win")},
    )


def parse_block(block: Block, keeper: Keeper) -> tuple[Parsed, pl.DataFrame | None]:
    count, cells = len(block.positions), block.cells
    heroes, with_bans = read_draft(block)
    entries = list(map(without_bans, with_bans))
    winner = read_winner(block, entries)
    parsed = read_times(cells["start_time"][0]) if "start_time" in cells else {}
    for name, (read, dtype) in NUMBERS.items():
        if name not in parsed:
            parsed[name] = read(cells[name][0]).astype(dtype) if name in cells else np.full(count, ABSENT, dtype)
    lowest = dict(zip(TEAMS, (heroes[:, 0], heroes[:, TEAM_SIZE]), strict=True))
    broken = np.zeros(count, bool) if block.broken is None else block.broken.is_not_null().to_numpy()
    listed = np.max([np.bincount(each["row"], minlength=count) for each in entries] or [np.zeros(count, int)], axis=0)
    faults = [  # the reason, the field at fault, and where; a row gets the first that applies
        ("unreadable_row", "row", broken),
        *((f"unreadable_{team}", team, lowest[team] == UNREADABLE) for team in TEAMS),
        *((f"unreadable_{name}", name, parsed[name] == UNREADABLE) for name in NUMBERS),
        (CONFLICT, "match_id", (listed > MOST_ENTRIES) & (heroes[:, 0] <= 0) & bool(block.joined)),
        ("unreadable_winner", "radiant_win", winner == UNREADABLE),
        *((INCOMPLETE, team, lowest[team] <= 0) for team in TEAMS),
        ("repeated_hero", "", has_repeat(heroes)),
        ("no_winner", "", winner == EMPTY),
    ]
    reasons, fields, failed = zip(*faults, strict=True)
    good = ~np.any(failed, axis=0)
    parsed |= {"heroes": heroes, "radiant_win": winner == 1, "position": block.positions.astype(np.int64)}
    parsed |= _best_traces(entries, heroes, parsed["game_mode"])
    parsed |= keeper.read(block, with_bans, heroes, parsed["game_mode"])
    if good.all():
        return parsed, None
    bad = np.flatnonzero(~good)
    first = np.argmax([where[bad] for where in failed], axis=0)
    rejected = _rejected(block.take(bad), np.array(reasons)[first], np.array(fields)[first], listed[bad])
    return {name: column[good] for name, column in parsed.items()}, rejected
