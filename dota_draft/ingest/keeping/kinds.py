"""From a kept column's texts to a `Column`: a number, a category or a player's identity."""

import numpy as np
import polars as pl

from dota_draft.data.columns import PLAYER, Column, Kind
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.headers import shown
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.values import BLANKS

MOST_HERO_LABELS = 200  # a per-hero category with more labels than this probably names the players
_NO_LABEL = [blank for blank in BLANKS if blank not in ("na", "none")]  # NA is a region
_NO_NUMBER = [*BLANKS, "-", "?", "unknown", "#div/0!", "#value!", "#ref!", "#num!"]
# Valve writes a hidden account as 0 or 2**32 - 1, and a Steam id is an account plus 76561197960265728.
_ANONYMOUS = [*_NO_NUMBER, "anonymous", "0", "-1", "4294967295", "76561197960265728", "76561202255233023"]
_IDENTIFYING = r"^(7656119\d{10}|STEAM_\d:\d:\d+|\[U:1:\d+\]|[^@\s]+@[^@\s]+\.\w+)$|steamcommunity\.com"


def plainly_spelled(texts: pl.Series) -> pl.Series:
    """One spelling for each value, so that different files agree: 3.0 becomes 3, and 71,000,001 loses its commas."""
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")
    is_grouped = texts.str.contains(r"^-?\d{1,3}(([ ']\d{3})+([.,]\d+)?|(,\d{3}){2,})$")
    return texts.str.replace_all(r"[ ']|,(\d{3})\b", "$1").zip_with(is_grouped, texts)


def _without(texts: pl.Series, blanks: list[str]) -> pl.Series:
    return texts.set(texts.str.to_lowercase().is_in(blanks).fill_null(False), None)


def _numbers(texts: pl.Series) -> pl.Series:
    """The texts as numbers, or null. A comma is a decimal point, unless every comma groups three digits."""
    texts = texts.str.to_lowercase().replace({"true": "1", "false": "0"})
    grouped = texts.filter(texts.str.contains(r"^[-\d,.]*,")).str.contains(r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$").all()
    return texts.str.replace_all(",", "" if grouped else ".", literal=True).cast(pl.Float64, strict=False)


def _codes_by(keys: pl.Series) -> np.ndarray:
    """Codes from 1, in the order of the keys, and 0 for null."""
    return keys.rank("dense").fill_null(0).to_numpy().astype(np.int32)


def _identities(request: Request, texts: pl.Series, cells: np.ndarray) -> Column:
    """Number the players in the order of a hash, so that a number says nothing about the text."""
    if len(rounded := texts.filter(texts.str.contains(r"^\d[.,]\d+[eE]\+?\d+$"))) > texts.count() / 2:
        raise UserError(
            f"--keep {request.name}: its ids were rounded, as in {shown(rounded[0])}, so players cannot be told apart. "
            "Export them as text or as whole numbers."
        )
    texts = _without(texts, _ANONYMOUS)
    codes = _codes_by(texts.hash().set(texts.is_null(), None))[cells]
    if codes.ndim == 2:
        _forget_repeats(codes)
    return Column(codes, Kind.IDENTITY)


def _forget_repeats(codes: np.ndarray) -> None:
    """Treat an id that appears twice in a match as anonymous there.

    If it often does, it is anonymous in every match.
    """
    ordered = np.sort(codes)
    rows, places = np.nonzero((np.diff(ordered) == 0) & (ordered[:, 1:] > 0))
    repeated, appearances = ordered[rows, places], np.bincount(codes.ravel())
    stands_for_anybody = np.bincount(repeated, minlength=len(appearances)) > appearances / 20
    repeat, slots = np.nonzero(codes[rows] == repeated[:, None])
    codes[rows[repeat], slots] = 0
    codes[stands_for_anybody[codes]] = 0


def _category(labels: pl.Series, cells: np.ndarray, after_game: bool) -> Column:
    """A category from its labels, ignoring case. If all the labels are numbers, they are sorted as numbers."""
    labels = labels.to_frame().select(pl.first().min().over(pl.first().str.to_lowercase())).to_series()
    distinct = labels.drop_nulls().unique().sort()
    if not (numbers := distinct.cast(pl.Float64, strict=False)).has_nulls():
        distinct = distinct.gather(np.argsort(numbers.to_numpy(), kind="stable"))
    codes = _codes_by(labels.cast(pl.Enum(distinct)).to_physical())
    return Column(codes[cells], Kind.CATEGORY, tuple(distinct), after_game)


def _differs_between_teammates(values: np.ndarray) -> bool:
    return values.ndim == 2 and bool(np.ptp(values.reshape(-1, TEAM_SIZE), axis=1).any())


def as_column(request: Request, texts: pl.Series, cells: np.ndarray) -> Column:
    """`cells` is (n,) or (n, 10): places in `texts`, which are distinct and all in use."""
    if request.name == PLAYER and cells.ndim == 1 and texts.count():
        raise UserError(
            f"--keep {PLAYER} needs a value for each hero, and {shown(next(iter(request.found_in)))} is per match. "
            f"Name another with --keep {PLAYER}=HEADER."
        )
    if request.names_players(per_hero=cells.ndim == 2) or texts.str.contains(_IDENTIFYING).any():
        return _identities(request, texts, cells)
    filled = _without(texts, _NO_NUMBER)
    numbers = _numbers(filled)
    strays = filled.filter(numbers.is_null()).drop_nulls()
    is_code = Kind.CATEGORY in request.traits or request.sounds_like_a_code
    if Kind.NUMBER in request.traits or not (is_code or len(strays)):
        values = numbers.to_numpy()
        return Column.number(np.where(np.isfinite(values), values, np.nan)[cells], request.is_after_game)
    if not is_code and numbers.count() > len(strays):
        raise UserError(
            f"--keep {request.name}: it holds numbers, but also text such as {shown(strays[0])}. "
            f"Write {request.with_trait(Kind.NUMBER)} to take that as missing, or {request.with_trait(Kind.CATEGORY)}"
        )
    column = _category(_without(texts, _NO_LABEL) if len(strays) else filled, cells, request.is_after_game)
    if len(column.labels) > MOST_HERO_LABELS and _differs_between_teammates(column.values):
        return _identities(request, texts, cells)
    return column
