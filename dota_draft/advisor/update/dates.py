"""Which matches have a date that cannot be right, and which are too old to build on a model."""

import time
from dataclasses import replace

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft.dates import estimated_starts, patch_starts
from dota_draft.models.card import Card

_DAY = 86_400
_CLOCK_DOUBT = 2 * _DAY  # allowed for time zones, and for dates with no time
# The error allowed in `estimated_starts`, plus a third of the time since the starter's matches.
_ESTIMATE_DOUBT = 180 * _DAY
_STARTER_MATCHES = 1_785_348_559  # Unix seconds
_NEIGHBOURS = 200  # matches with the nearest ids


def misdated(matches: Matches) -> np.ndarray:
    """(matches,) bool: dated in the future, or far from the date that their own id or the nearest ids suggest."""
    starts, estimates = matches.start_time, estimated_starts(matches.match_id)
    wrong = starts > time.time() + _CLOCK_DOUBT
    rows = np.flatnonzero((starts > 0) & (estimates > 0))
    if not len(rows):
        return wrong
    offsets = starts - estimates
    wrong[rows] |= np.abs(offsets[rows]) > _ESTIMATE_DOUBT + np.abs(estimates[rows] - _STARTER_MATCHES) / 3
    for near in np.array_split(rows[np.argsort(matches.match_id[rows])], max(len(rows) // _NEIGHBOURS, 1)):
        apart = np.abs(estimates[near] - np.median(estimates[near]))
        wrong[near] |= np.abs(offsets[near] - np.median(offsets[near])) > _CLOCK_DOUBT + apart / 2
    return wrong


def redated(matches: Matches, wrong: np.ndarray) -> Matches:
    """The matches, with start times in the order of Valve's ids.

    A `wrong` time is interpolated from its ids, or is 0.
    """
    starts = np.where(wrong, 0, matches.start_time)
    rows = np.flatnonzero((matches.start_time > 0) & (estimated_starts(matches.match_id) > 0))
    rows = rows[np.argsort(matches.match_id[rows])]
    if len(right := rows[~wrong[rows]]):
        # Real times stray from the ids' order by seconds. Removing that puts a mended match exactly where it belongs.
        starts[rows] = np.interp(matches.match_id[rows], matches.match_id[right], np.sort(starts[right]), 0, 0)
    return replace(matches, start_time=starts)


def from_older_patches(card: Card, matches: Matches) -> np.ndarray:
    """(matches,) bool: played before the model's patch began, by their dates or else by their ids."""
    now = time.time()  # a model that trained on a wrong date must not make every match too old
    newest = max(card.lineage, key=lambda ancestor: (ancestor.last_start <= now, ancestor.last_start))
    began = max((start for start in patch_starts().values() if start <= newest.last_start), default=0)
    estimates = estimated_starts(matches.match_id)
    if newest.match_ids and (its_estimate := estimated_starts(newest.match_ids[1])):
        # Calibrate the estimates on the model's own last match.
        estimates[estimates > 0] += newest.last_start - its_estimate
    starts = np.where(matches.start_time > 0, matches.start_time, estimates)
    return (starts > 0) & (starts < began)
