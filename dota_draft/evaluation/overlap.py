"""Whether a model may have trained on the matches that would judge it. Doubt counts as overlap."""

import numpy as np

from dota_draft.data.matches import Matches, teams_hash
from dota_draft.data.selection import Selection
from dota_draft.data.snapshot import Snapshot, Span, name_by_hash, open_snapshot
from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.models.card import Ancestor, Card, Extent

# A share of the held-out matches. Two real matches have the same teams far less often than this.
CHANCE_REPEATS = 1 / 5000
_SAME_LENGTH = 60  # seconds by which two records of one duration may differ, since files round to minutes
_CLOCK_DOUBT = 2 * 86_400  # seconds by which a time zone, or a date with no time, may move a start
_TIME_ZONES = 14 * 3600  # seconds: the furthest from UTC


def _extent(values: np.ndarray) -> Extent | None:
    return [int(values.min()), int(values.max())] if len(values) and values.all() else None


def ancestor_of(snapshot: Snapshot, selection: Selection) -> Ancestor:
    rows, kept, manifest = selection.training_rows(snapshot), selection.kept_rows(snapshot), snapshot.manifest
    seen = snapshot.select(rows, kept)
    return Ancestor(
        snapshot_hash=manifest.hash,
        order=manifest.order,
        refit=selection.refit,
        simulated=manifest.is_simulated,
        match_ids=_extent(seen.match_id),
        start_times=_extent(seen.start_time),
        rows=[list(span) for span in rows],
        held_out_fold=list(selection.held_out_rows(snapshot)) if selection.folds else None,
        kept_bits=Ancestor.bits_of(kept),
    )


def trained_on(ancestor: Ancestor, snapshot: Snapshot) -> Matches:
    """`snapshot` is the one that the ancestor trained on."""
    if fold := ancestor.held_out_fold:
        snapshot = snapshot.blind_to((fold[0], fold[1]))
    return snapshot.select(_spans_of(ancestor, snapshot), ancestor.kept)


def _spans_of(ancestor: Ancestor, snapshot: Snapshot) -> list[Span]:
    if ancestor.rows is not None:
        return [(start, stop) for start, stop in ancestor.rows]
    return [(0, len(snapshot.matches)) if ancestor.refit else snapshot.manifest.rows("train")]


def repeated(seen: Matches, judged: Matches) -> np.ndarray:
    """(judged,): whether each match is among `seen`. The same teams in a game of another length are a rematch."""
    seen_teams, judged_teams = teams_hash(seen.heroes), teams_hash(judged.heroes)
    lengths: dict[int, list[int]] = {}
    for row in np.flatnonzero(_among(seen_teams, judged_teams)):
        lengths.setdefault(int(seen_teams[row]), []).append(int(seen.duration[row]))
    found = _among(judged_teams, np.array(list(lengths), dtype=np.uint64))
    for row in np.flatnonzero(found & (judged.duration > 0)):
        length = int(judged.duration[row])
        found[row] = any(not other or abs(other - length) <= _SAME_LENGTH for other in lengths[int(judged_teams[row])])
    return found


def _among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Like `np.isin`, but without sorting the tens of millions of `values`."""
    if not len(others):
        return np.zeros(len(values), bool)
    others = np.sort(others)
    return others[np.searchsorted(others, values).clip(max=len(others) - 1)] == values


def _gap(one: Extent | None, other: Extent | None) -> int | None:
    """How far apart two extents lie: 0 or less if they overlap, and None if either is unknown."""
    return max(other[0] - one[1], one[0] - other[1]) if one and other else None


def _ids_are_valves(ancestor: Ancestor, matches: Matches) -> bool:
    """Whether both the ancestor's and these matches' ids are Valve's, so that they can be compared."""
    ids = _extent(matches.match_id)
    return bool(ids and ancestor.match_ids and min(ids[0], ancestor.match_ids[0]) >= LOWEST_VALVE_ID)


def clearly_apart(ancestor: Ancestor, judged: Matches) -> bool:
    """Whether ids and dates alone show no overlap. One of them must rule it out, and the other must not suggest it."""
    ids, dates = _extent(judged.match_id), _gap(ancestor.start_times, _extent(judged.start_time))
    if _ids_are_valves(ancestor, judged) or (ancestor.simulated and ids and ancestor.match_ids):
        return (_gap(ancestor.match_ids, ids) or 0) > 0 and (dates is None or dates > 0)
    return dates is not None and dates > _CLOCK_DOUBT


def certainly_apart(ancestor: Ancestor, judged: Matches) -> bool:
    """Whether Valve's ids and the start times both lie apart. Then the matches differ, even if some teams repeat."""
    ids, dates = _extent(judged.match_id), _gap(ancestor.start_times, _extent(judged.start_time))
    if dates is None or not _ids_are_valves(ancestor, judged):
        return False
    return (_gap(ancestor.match_ids, ids) or 0) > 0 and dates > _TIME_ZONES


def _possibly_seen(ancestor: Ancestor, matches: Matches) -> np.ndarray | None:
    """(matches,): which of these real matches the ancestor may have trained on. None if nothing can tell."""
    if ancestor.simulated or certainly_apart(ancestor, matches):
        return np.zeros(len(matches), bool)
    if name := name_by_hash(ancestor.snapshot_hash):
        return repeated(trained_on(ancestor, open_snapshot(name)), matches)
    if clearly_apart(ancestor, matches):
        return np.zeros(len(matches), bool)
    # With its snapshot gone, only the matches after all of its own are safe.
    last_start = ancestor.start_times[1] if ancestor.start_times and matches.start_time.all() else None
    if ancestor.match_ids and _ids_are_valves(ancestor, matches):
        return (matches.match_id <= ancestor.match_ids[1]) | (matches.start_time <= (last_start or -1))
    return matches.start_time <= last_start + _CLOCK_DOUBT if last_start else None


def seen_by(card: Card, matches: Matches) -> np.ndarray | None:
    """(matches,): which of them the model, or one that it builds on, may have trained on. None if nothing can tell."""
    seen = np.zeros(len(matches), bool)
    for ancestor in card.lineage:
        if (by_ancestor := _possibly_seen(ancestor, matches)) is None:
            return None
        seen |= by_ancestor
    return seen


def _shares_rows(ancestor: Ancestor, snapshot: Snapshot, rows: Span, kept: np.ndarray | None) -> bool:
    for start, stop in _spans_of(ancestor, snapshot):
        both = slice(max(start, rows[0]), min(stop, rows[1]))
        filters = [each[both] for each in (ancestor.kept, kept) if each is not None]
        if both.start < both.stop and np.all(filters, axis=0).any():
            return True
    return False


def _overlap(
    ancestor: Ancestor, snapshot: Snapshot, split: str, rows: Span, kept: np.ndarray | None = None
) -> str | None:
    """Why the ancestor may have seen matches in these rows, or in the `kept` ones. None if it cannot have."""
    manifest = snapshot.manifest
    if ancestor.snapshot_hash == manifest.hash:
        if not _shares_rows(ancestor, snapshot, rows, kept):
            return None
        return "it was refitted on every match of this snapshot" if ancestor.refit else "it trained on those very rows"
    if not len(judged := snapshot.select([rows], kept)):
        return None
    if ancestor.simulated != manifest.is_simulated or certainly_apart(ancestor, judged):
        return None
    if name := name_by_hash(ancestor.snapshot_hash):
        shared = int(repeated(trained_on(ancestor, open_snapshot(name)), judged).sum())
        if shared > CHANCE_REPEATS * len(judged):
            return f"{shared:,} of their line-ups are among its training matches from '{name}'"
        return None
    # A line-up falls in the same split of every snapshot that is split by line-up.
    by_lineup = ancestor.order == manifest.order == "lineup" and split in ("val", "test")
    if clearly_apart(ancestor, judged) or (by_lineup and ancestor.within_training_split):
        return None
    return "ids and dates do not rule it out, and the snapshot that it trained on is not here to compare"


def overlap_with(card: Card, snapshot: Snapshot, training: Ancestor) -> str | None:
    """Why the model, or one that it builds on, may have seen matches of this training on the snapshot."""
    spans, kept = _spans_of(training, snapshot), training.kept
    reasons = (_overlap(ancestor, snapshot, "train", rows, kept) for ancestor in card.lineage for rows in spans)
    return next(filter(None, reasons), None)


def check_unseen(card: Card, snapshot: Snapshot, split: str, rows: Span | None = None) -> None:
    """`rows` is a part of the split, if not all of it is judged."""
    for ancestor in card.lineage:
        check_ancestor(ancestor, f"Model {card.run_id[:8]}", snapshot, split, rows)


def check_ancestor(ancestor: Ancestor, model: str, snapshot: Snapshot, split: str, rows: Span | None = None) -> None:
    if reason := _overlap(ancestor, snapshot, split, rows or snapshot.manifest.rows(split)):
        raise UserError(
            f"{model} may have trained on the {split} matches of '{snapshot.manifest.name}': {reason}. "
            "Use matches played after its training data."
        )
