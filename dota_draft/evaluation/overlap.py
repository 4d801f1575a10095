"""Whether a model may have trained on the matches that would judge it. Doubt counts as overlap."""

import numpy as np

from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.data.snapshot import Snapshot, list_snapshots, open_snapshot
from dota_draft.errors import UserError
from dota_draft.models.card import Ancestor, Card, Span


def _span(values: np.ndarray) -> Span | None:
    return [int(values.min()), int(values.max())] if len(values) and values.all() else None


def _apart(one: Span | None, other: Span | None) -> bool:
    return bool(one and other and (one[1] < other[0] or other[1] < one[0]))


def trained_on(snapshot: Snapshot, refit: bool) -> Matches:
    return snapshot.matches if refit else snapshot.split("train")


def ancestor_of(snapshot: Snapshot, refit: bool) -> Ancestor:
    seen, manifest = trained_on(snapshot, refit), snapshot.manifest
    simulated = manifest.simulation is not None
    return Ancestor(manifest.hash, manifest.order, refit, simulated, _span(seen.match_id), _span(seen.start_time))


def _overlap(ancestor: Ancestor, snapshot: Snapshot, split: str) -> str | None:
    """Why the ancestor may have seen matches of this split, or None if it cannot have."""
    manifest, judged = snapshot.manifest, snapshot.split(split)
    if ancestor.snapshot_hash == manifest.hash:
        if split == "train":
            return "it trained on that very split"
        return "it was refitted on every match of this snapshot" if ancestor.refit else None
    if (
        ancestor.simulated != (manifest.simulation is not None)
        or _apart(ancestor.match_ids, _span(judged.match_id))
        or _apart(ancestor.start_times, _span(judged.start_time))
        # A line-up falls in the same split of every snapshot that is split by line-up.
        or (ancestor.order == manifest.order == "lineup" and split != "train" and not ancestor.refit)
    ):
        return None
    source = next((stored.name for stored in list_snapshots() if stored.hash == ancestor.snapshot_hash), None)
    if source is None:
        return "ids and dates do not rule it out, and the snapshot that it trained on is not here to compare"
    seen = np.sort(lineup_hash(trained_on(open_snapshot(source), ancestor.refit).heroes))
    lineups = np.sort(lineup_hash(judged.heroes))
    shared = np.count_nonzero(seen[np.searchsorted(seen, lineups).clip(max=len(seen) - 1)] == lineups)
    return f"{shared:,} of their line-ups are among its training matches from '{source}'" if shared else None


def check_unseen(card: Card, snapshot: Snapshot, split: str) -> None:
    for ancestor in card.lineage:
        if reason := _overlap(ancestor, snapshot, split):
            raise UserError(
                f"Model {card.run_id[:8]} may have trained on the {split} matches of '{snapshot.manifest.name}': "
                f"{reason}. Use matches played after its training data."
            )
