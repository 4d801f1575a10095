"""What cells mean. Plain whole numbers are converted in bulk; any other spelling once for each distinct text."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import polars as pl

from dota_draft.draft.heroes import MAX_HERO_ID, ids_by_name, name_key
from dota_draft.draft.ranks import MAX_RANK_TIER, read_tier
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.columns import header_key, shown

# Values are never negative, so these can share their arrays. The larger says more: repeats merge by maximum.
EMPTY, ABSENT, UNREADABLE = -1, -2, -3  # an empty cell; a source with no such column; text that means nothing
BLANKS = ("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "nat", "\\n")
MODES = {
    1: "Legacy All Pick",
    2: "Captains Mode",
    3: "Random Draft",
    4: "Single Draft",
    5: "All Random",
    16: "Captains Draft",
    18: "Ability Draft",
    22: "All Pick",
    23: "Turbo",
}
ALL_PICK, RANKED_LOBBY = 22, 7
MODE_IDS = {header_key(name): mode for mode, name in MODES.items()} | {"alldraft": ALL_PICK, "rankedallpick": ALL_PICK}
_LOBBY_IDS = {"normal": 0, "unranked": 0, "practice": 1, "tournament": 2, "ranked": RANKED_LOBBY, "battlecup": 9}
LOWEST_VALVE_ID = 10_000_000  # passed in 2012; smaller ids number the rows of a file
_FIRST_MATCH, _FAR_FUTURE = 1_262_304_000, 4_102_444_800  # 2010 and 2100


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    try:
        if isinstance(column.dtype, pl.List | pl.Array):
            return column.cast(pl.List(pl.String)).list.join(",")
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise UserError(f"column {shown(column.name)} holds {column.dtype}, not numbers or text.") from None


def defused(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a cell that starts like a formula, also one that its own separator would cut out."""
    return text.str.replace_all(r"""(^|[;\t\r\n])([\s"]*[=+\-@])""", "$1'$2")


def whole_number(text: str) -> int:
    """Also 12.0, 1.2e1, and digits grouped in threes. '1.234' could be a decimal, so it raises ValueError."""
    if re.fullmatch(r"\d{1,3}(?:([, '])\d{3}(?:\1\d{3})*|(?:\.\d{3}){2,})", text):
        return int(re.sub(r"\D", "", text))
    if re.fullmatch(r"\d{1,3}\.\d{3}", text) or not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def _integers(column: pl.Series, spelled: Callable[[str], int], most: int) -> np.ndarray:
    """(n,) int64 from 0 to `most`, EMPTY or UNREADABLE."""

    def convert(text: str) -> int:
        text = unicodedata.normalize("NFKC", text).strip().casefold()
        try:
            return EMPTY if text in BLANKS else value if 0 <= (value := spelled(text)) <= most else UNREADABLE
        except (ValueError, KeyError, OverflowError, UserError):
            return UNREADABLE

    text = column if column.dtype.is_integer() else as_text(column)
    values = text.cast(pl.Int64, strict=False)
    if values.null_count() > text.null_count() and text.dtype == pl.String:
        values = text.str.strip_chars().str.strip_suffix(".0").cast(pl.Int64, strict=False)
    result = values.fill_null(EMPTY).to_numpy(writable=True)
    odd = np.flatnonzero(((result < 0) | (result > most)) & text.is_not_null().to_numpy())
    if len(odd):
        spellings = as_text(text.gather(odd))
        distinct = spellings.unique()
        result[odd] = spellings.replace_strict(distinct, [convert(each) for each in distinct], return_dtype=pl.Int64)
    return result


def _named(ids: dict[str, int], key: Callable[[str], str]) -> Callable[[str], int]:
    return lambda text: ids[name] if (name := key(text)) in ids else whole_number(text)


def _seconds(text: str) -> int:
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):(\d\d)", text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + int(clock[3])
    return whole_number(text)


def _unix_time(text: str) -> int:
    if not re.match(r"\d{4}-", text):
        return whole_number(text)
    moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def start_times(column: pl.Series) -> np.ndarray:
    times = _integers(column, _unix_time, np.iinfo(np.int64).max)
    while (fine := times > _FAR_FUTURE).any():  # milliseconds and finer
        times[fine] //= 1000
    times[(times > 0) & (times < _FIRST_MATCH)] = UNREADABLE
    times[times == 0] = EMPTY
    return times


def match_ids(column: pl.Series) -> np.ndarray:
    if column.dtype == pl.String:
        sample = column.head(100).drop_nulls()
        rounded = sample.filter(sample.str.contains(r"^\s*\d([.,]\d{0,5})?[eE]\+?\d+\s*$"))
        if 2 * len(rounded) > len(sample):
            raise UserError(
                f"a spreadsheet has rounded the ids, such as {shown(rounded[0])}. "
                "Export them in full, or do without them: --column match_id="
            )
    return _integers(column, whole_number, 2**53)


def rank_tiers(column: pl.Series) -> np.ndarray:
    tiers = _integers(column, read_tier, MAX_RANK_TIER)
    tiers[(tiers > 0) & (tiers < 10)] = UNREADABLE
    return tiers


# Each optional field's reader, and the type that stores it.
NUMBERS: dict[str, tuple[Callable[[pl.Series], np.ndarray], type]] = {
    "match_id": (match_ids, np.int64),
    "start_time": (start_times, np.int64),
    "duration": (lambda column: _integers(column, _seconds, 86_400), np.int32),
    "game_mode": (
        lambda column: _integers(column, _named(MODE_IDS, lambda t: header_key(t).removeprefix("gamemode")), 127),
        np.int8,
    ),
    "lobby_type": (
        lambda column: _integers(column, _named(_LOBBY_IDS, lambda t: header_key(t).removeprefix("lobbytype")), 127),
        np.int8,
    ),
    "avg_rank_tier": (rank_tiers, np.int8),
}


def hero_ids(column: pl.Series) -> np.ndarray:
    return _integers(column, _named(ids_by_name(), name_key), MAX_HERO_ID)


def team_tokens(teams: pl.Series) -> pl.Series:
    """Lists of ids or names, between any of the usual separators. Spaces separate only where nothing else does."""
    team = pl.first().str.replace_all(r"""[\[\]{}()"]|\bnp\.int\d+""", "").str.replace_all(r"(\d)-|' '", "$1,")
    spaced = ~team.str.contains(r"[,;|/]") | ~team.str.contains(r"[A-Za-z]")
    team = pl.when(spaced).then(team.str.replace_all(r"\s+", ",")).otherwise(team).str.replace_all("'", "")
    return teams.to_frame().select(team.str.extract_all(r"[^,;|/\s][^,;|/]*")).to_series()


def _split_any(teams: pl.Series) -> np.ndarray:
    tokens = team_tokens(teams)
    heroes = np.column_stack([hero_ids(tokens.list.get(slot, null_on_oob=True)) for slot in range(TEAM_SIZE)])
    heroes[(tokens.list.len() > TEAM_SIZE).to_numpy(), 0] = EMPTY
    return heroes


def team_heroes(columns: list[pl.Series]) -> np.ndarray:
    """(n, 5) int16 from five columns or one. A team that is not five strong has an EMPTY."""
    if len(columns) == TEAM_SIZE:
        return np.column_stack([hero_ids(column) for column in columns]).astype(np.int16)
    teams = as_text(columns[0]).fill_null("")
    # Nearly every row is five ids around the file's one separator, and a literal split is far quicker than a pattern.
    sample = " ".join(teams.head(20))
    separator = found[1] if (found := re.search(r"\d(, |[,;| ])\d", sample)) else ","
    parts = teams.str.strip_chars("[]{}").str.splitn(separator, TEAM_SIZE).struct.unnest()
    heroes = parts.select(pl.all().cast(pl.Int16, strict=False).fill_null(EMPTY)).to_numpy(writable=True)
    odd = np.flatnonzero((heroes.view(np.uint16) > MAX_HERO_ID).any(1))
    if len(odd):
        heroes[odd] = _split_any(teams.gather(odd))
    return heroes
