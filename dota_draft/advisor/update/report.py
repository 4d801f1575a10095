"""What an update did."""

import shlex
from dataclasses import dataclass, field

from dota_draft.advisor.comparison import STANDARD_ERRORS, Losses
from dota_draft.advisor.update.movers import Move
from dota_draft.evaluation.jackknife import MIN_MATCHES

_KINDS = {"strength": "hero strengths", "synergy": "synergies", "counter": "counters"}


def _verdict(losses: Losses) -> list[str]:
    errors = f"Forecast error there (log loss, lower is better): {losses.before:.4f} before, {losses.after:.4f} after."
    if losses.matches < MIN_MATCHES:
        return [f"The new model was tested on {losses.matches} matches, too few to say if it is better.", errors]
    found = "clearly better" if losses.better else "clearly worse" if losses.worse else "not clearly better or worse"
    return [
        f"On {losses.matches:,} matches held back for a test, the new model is {found}.",
        f"{errors} A clear change is over {STANDARD_ERRORS * losses.standard_error:.4f}.",
    ]


@dataclass(repr=False)
class Update:
    """What an update did. It prints as the command's summary."""

    before: str  # the advisor's run id, or `starter`
    patch_before: str | None
    new_matches: int = 0
    already_seen: int = 0
    from_older_patches: int = 0
    undated: int = 0  # among mostly dated matches
    misdated: int = 0  # in the future, or far from what their ids say
    redated: int = 0  # misdated too, but kept, with dates interpolated from the neighbouring ids
    afresh: bool = False  # it is unknown whether the advisor has seen the matches, so the new model cannot build on it
    after: str | None = None  # the new advisor's run id, if it switched
    patch: str | None = None  # the patch that the new model is for
    reason: str = ""  # why it did not switch
    file_before: str | None = None  # if the advisor was a pinned file, which its run id would not find
    snapshot: str | None = None  # the snapshot of the new matches, if there are enough
    losses: Losses | None = None  # of the old and the new model
    retention: dict[str, dict[str, float]] = field(default_factory=dict)  # as on the new model's card
    rose: list[Move] = field(default_factory=list)  # the heroes whose win chance rose most
    fell: list[Move] = field(default_factory=list)  # those whose win chance fell most
    pool: list[Move] = field(default_factory=list)  # the heroes in the saved pool, the largest rise first
    reworked: list[str] = field(default_factory=list)  # heroes that lost their history
    new_heroes: list[str] = field(default_factory=list)  # in the tables, from OpenDota
    new_patches: list[str] = field(default_factory=list)

    @property
    def switched(self) -> bool:
        """Whether the new model now advises."""
        return self.after is not None

    def __repr__(self) -> str:
        lines = []
        if added := [*self.new_heroes, *(f"patch {name}" for name in self.new_patches)]:
            lines.append(f"New in the game: {', '.join(added)}")
        counts = {
            "that the model may have seen": self.already_seen,
            "from older patches": self.from_older_patches,
            "undated": self.undated,
            "with an implausible date": self.misdated,
        }
        left_out = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        lines.append("Matches: " + "; left out ".join([f"{self.new_matches:,} new", *left_out]))
        if self.redated:
            lines.append(f"Implausible dates mended from the match ids: {self.redated:,}")
        if self.losses:
            change = "" if self.patch == self.patch_before else f" (was {self.patch_before or 'unknown'})"
            lines.append(f"Patch: {self.patch or 'unknown'}{change}")
            lines += _verdict(self.losses)
        for model, kept in self.retention.items():
            shares = ", ".join(f"{name} {kept[kind]:.0%}" for kind, name in _KINDS.items())
            related = kept["related"] > 0.5
            fate = f"{shares} (100% is unchanged)" if related else "nothing, as it does not fit these matches"
            lines.append(f"Carried over from {model}: {fate}")
        for title, moves in (("Rose most in", self.rose), ("Fell most in", self.fell), ("Your pool's", self.pool)):
            if moves:
                listed = ", ".join(f"{move.name} {move.before:.1%} to {move.after:.1%}" for move in moves)
                lines.append(f"{title} win chance: {listed}")
        if self.reworked:
            lines.append(f"Changed so much that nothing was carried over: {', '.join(self.reworked)}")
        if self.after:
            before = shlex.quote(self.file_before or self.before[:8])
            lines.append(f"The advisor is now {self.after[:8]}. To go back: dota-draft pin {before}")
        else:
            lines.append(f"The advisor stays {self.before[:8]}: {self.reason}")
        return "\n".join(lines)
