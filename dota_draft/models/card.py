"""What a saved model says about itself."""

from dataclasses import dataclass
from typing import Any

Span = list[int]  # first and last, inclusive


@dataclass(frozen=True)
class Ancestor:
    """The matches that one training run saw."""

    snapshot_hash: str
    order: str  # what that snapshot's splits follow: start_time, match_id or lineup
    refit: bool  # it saw every split
    simulated: bool
    match_ids: Span | None  # None unless every match has one
    start_times: Span | None  # Unix seconds


@dataclass(frozen=True)
class Card:
    run_id: str
    run_name: str
    config: dict[str, Any]  # resolved; `config["arch"]` builds the network
    snapshot: str
    mode: str  # as in the snapshot's manifest
    matches: int  # trained on
    radiant_rate: float  # of those matches: the constant forecast
    patches: list[str]  # in force during those matches; empty if they are undated
    snapshot_created: str  # ISO 8601
    snapshot_last_start: int | None  # Unix seconds, over all splits
    # By state ("3v2") and summary ("scored"). A refit has those of the same recipe fitted on the training split alone.
    val_log_loss: dict[str, float]
    worse_than_constant: list[str]  # states where validation shows it beyond doubt
    lineage: list[Ancestor]  # oldest first; the last is this model's own training

    @property
    def simulated(self) -> bool:
        return any(ancestor.simulated for ancestor in self.lineage)

    @property
    def own(self) -> Ancestor:
        return self.lineage[-1]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Card":
        return cls(**{**stored, "lineage": [Ancestor(**ancestor) for ancestor in stored["lineage"]]})
