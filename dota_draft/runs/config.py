"""The typed config of one run. Its sections say which stage each key of `conf/config.yaml` belongs to."""

import re
from dataclasses import asdict, dataclass, fields
from typing import Any

from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation
from dota_draft.errors import UserError, require, unknown
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.home import groups
from dota_draft.models.networks import fits_itself
from dota_draft.named_code import locate
from dota_draft.training.settings import FitSettings
from dota_draft.words import key_of, section_of

EVAL_SPLITS = ("val", "trainval")
_OF_GRADIENT_STEPS = (
    *("epochs", "enough_steps", "batch_size", "lr", "weight_decay", "warmup", "decay", "clip", "ema", "precision"),
    *("optimizer", "loss", "callbacks"),
)


@dataclass(frozen=True, kw_only=True)
class Sourcing:
    """Where the matches come from.

    Cache keys use the snapshot's hash and the selected rows instead of these settings.
    """

    snapshot: str | None
    simulation: Simulation


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """The target stage."""

    target: dict[str, Any]
    init_from: str | None  # with a teacher, it is also a history
    history: str | list[str] | None
    inputs: list[str]  # a teacher is fitted with them too

    @property
    def history_names(self) -> list[str]:
        return [self.history] if isinstance(self.history, str) else list(self.history or ())


@dataclass(frozen=True, kw_only=True)
class Training(FitSettings):
    """The model stage."""

    arch: dict[str, Any]
    mask: dict[str, Any]
    warm_start: bool
    min_lineups: int


@dataclass(frozen=True, kw_only=True)
class Judging:
    """The measurement stage."""

    diagnostics: Diagnostics
    eval_snapshot: str | None
    eval_split: str


@dataclass(frozen=True, kw_only=True)
class RunConfig(Training, Teaching, Sourcing, Judging):
    selection: Selection  # its keys are typed without that prefix
    device: str  # cache keys use only its type
    choices: dict[str, str]  # the option taken from each of `groups()`
    overrides: list[str]  # as on the command line

    def __post_init__(self) -> None:
        super().__post_init__()
        require("min_lineups", self.min_lineups, at_least=0, at_most=10**8)
        if self.eval_split not in EVAL_SPLITS:
            raise unknown("eval_split", self.eval_split, EVAL_SPLITS)
        if self.eval_split != "val" and not self.eval_snapshot:
            raise UserError(f"eval_split={self.eval_split} needs eval_snapshot=OTHER. On one snapshot, use folds.")
        if self.eval_snapshot and self.selection.folds:
            raise UserError("Folds and eval_snapshot each say which matches judge. Leave out one or the other.")

    @property
    def fits_itself(self) -> bool:
        return fits_itself(locate(self.arch.get("_target_", "")))

    @property
    def unused(self) -> tuple[str, ...]:
        """The settings that do not apply to its architecture. No key covers them, and no run records them."""
        return _OF_GRADIENT_STEPS if self.fits_itself else ()

    def section(self, *sections: type) -> dict[str, Any]:
        """The settings of those sections that apply, as `conf/config.yaml` has them."""
        settings, unused = asdict(self), self.unused
        settings |= settings.pop("selection")
        return {key: settings[key] for key in keys_of(*sections) if key not in unused}

    @property
    def run_name(self) -> str:
        """For example `transformer-uniform epochs=4 seed=0 @vh`."""
        arch, mask, target, recipe = (self.choices[group] for group in ("arch", "mask", "target", "recipe"))
        words = [f"{arch}-{mask}" if target == "outcome" else f"{arch}-{mask}-{target}"]
        if recipe != "reference":
            words.append(f"({recipe})")
        deciding, said = keys_of(Selection, Teaching, Training), ("arch", "mask", "target", "refit", "seed")
        chosen = [word for word in self.overrides if section_of(word) in (*deciding, *groups())]
        words += [re.sub("['\"]", "", word)[:30] for word in chosen if key_of(word) not in (*said, "recipe")]
        if self.selection.refit:
            words.append("refit")
        return " ".join([*words, f"seed={self.seed}", f"@{self.snapshot}"])


def keys_of(*sections: type) -> list[str]:
    return list(dict.fromkeys(field.name for section in sections for field in fields(section)))


def text_keys() -> set[str]:
    """The keys whose values stay text even if they look like numbers, such as a snapshot 7.40 or a run 12e4."""
    texts = (str | None, str | list[str] | None)
    return {field.name for section in (RunConfig, Selection) for field in fields(section) if field.type in texts}
