"""What a saved model says about itself."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from dota_draft.draft.dates import estimated_starts
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat
from dota_draft.errors import UserError
from dota_draft.upgrades import upgraded_card

Extent = list[int]  # the lowest and the highest value
FORMAT = 4  # of the model file
UPDATE_RECIPE = "update"


@dataclass(frozen=True)
class Ancestor:
    """The matches that one training run saw."""

    snapshot_hash: str
    order: str  # what that snapshot's splits follow: start_time, match_id or lineup
    refit: bool  # it saw every split
    simulated: bool
    match_ids: Extent | None  # None unless every match has one
    start_times: Extent | None  # Unix seconds
    rows: list[list[int]] | None = None  # spans of the snapshot; None for its training split, or all of it in a refit
    held_out_fold: list[int] | None = None  # the span of its fold, if it held one out in place of the validation split
    kept_bits: str | None = None  # under `train_where`: a bit for each row of the snapshot, in base 64

    @staticmethod
    def bits_of(kept: np.ndarray | None) -> str | None:
        return None if kept is None else base64.b64encode(np.packbits(kept).data).decode()

    @property
    def kept(self) -> np.ndarray | None:
        """For each row of the snapshot, whether it trained. None if all of `rows` did."""
        if self.kept_bits is None:
            return None
        return np.unpackbits(np.frombuffer(base64.b64decode(self.kept_bits), np.uint8)).view(bool)

    @property
    def matches(self) -> int:
        """How many matches it trained on, or 0 if its card did not record its rows."""
        kept = self.kept
        return sum(stop - start for start, stop in self.rows or ()) if kept is None else int(kept.sum())

    @property
    def within_training_split(self) -> bool:
        return not (self.refit or self.held_out_fold)

    @property
    def last_start(self) -> int:
        """Its last match's start in Unix seconds, estimated from Valve's ids if it is undated. 0 if unknown."""
        first, last = self.start_times or (0, 0)
        if last and not first <= time.time() < last:  # a stray date in the future says nothing of the others
            return last
        return max(first, int(estimated_starts(self.match_ids[1])) if self.match_ids else 0)


@dataclass(frozen=True)
class Card:
    run_id: str
    run_name: str
    config: dict[str, Any]  # resolved; `config["arch"]` builds the network
    snapshot: str
    mode: str  # as in the snapshot's manifest
    matches: int  # the number that it trained on
    radiant_rate: float  # Radiant's win rate in those matches: the constant forecast
    patches: list[str]  # in force during those matches, or the one that its teacher was for; empty if they are undated
    snapshot_created: str  # ISO 8601
    snapshot_last_start: int | None  # Unix seconds, over all splits
    # By state ("3v2") and summary ("scored"). A refit copies these from its validation run.
    val_log_loss: dict[str, float]
    worse_than_constant: list[str]  # states where validation shows it beyond doubt
    lineage: list[Ancestor]  # oldest first; the last is this model's own training
    created: str = ""  # ISO 8601, UTC
    # By earlier model or patch: the share kept of each kind of term, and the chance that it is `related` at all.
    retention: dict[str, dict[str, float]] = field(default_factory=dict)
    reworked: list[int] = field(default_factory=list)  # heroes that lost their history
    credits: list[str] = field(default_factory=list)  # for public data behind it, whose licences ask for them
    inputs: list[dict[str, Any]] = field(default_factory=list)  # each one's `Encoding`
    columns: dict[str, str] = field(default_factory=dict)  # the digest of each column that its training read
    passed_update: bool = False  # it advises without needing a recorded verdict from `update`
    rotated_views: bool = True  # whether `val_log_loss` was taken on rotated views of each match
    draft_format: DraftFormat = RANKED_ROUNDS  # of its snapshot

    @property
    def simulated(self) -> bool:
        return any(ancestor.simulated for ancestor in self.lineage)

    @property
    def own(self) -> Ancestor:
        return self.lineage[-1]

    @property
    def is_update(self) -> bool:
        return self.config.get("choices", {}).get("recipe") == UPDATE_RECIPE

    @property
    def matches_known(self) -> int:
        """Its own training matches and those of the models that it built on, where their cards recorded them."""
        return self.matches + sum(earlier.matches for earlier in self.lineage[:-1])

    def has_lower_loss(self, other: "Card") -> bool:
        """Compare with a model of the same snapshot.

        If the two were judged on different views, only 5v5 is compared.
        """
        boards = "scored" if self.rotated_views == other.rotated_views else "5v5"
        return self.val_log_loss[boards] < other.val_log_loss[boards]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Card":
        fields = upgraded_card(stored)
        lineage = [Ancestor(**ancestor) for ancestor in fields["lineage"]]
        return replace(cls(**fields), lineage=lineage, draft_format=DraftFormat.from_dict(fields["draft_format"]))


@contextmanager
def opened_model(path: Path, framework: str) -> Iterator[Any]:
    """Its tensors come as `pt` or as `numpy`, which needs no torch."""
    try:
        with safe_open(path, framework) as file:
            if int(file.metadata()["format"]) > FORMAT:
                raise UserError(f"The model {path} was saved by a newer dota-draft. Upgrade to read it.")
            yield file
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(
            f"{path} is damaged or is not a model ({reason}). Export it again, or if it is under mlruns/models/, "
            "delete it and name its run, which fetches MLflow's copy."
        ) from None


def read_card(path: Path) -> Card:
    """The card alone, without reading or checking the weights."""
    with opened_model(path, "numpy") as file:
        return Card.from_dict(json.loads(file.metadata()["card"]))
