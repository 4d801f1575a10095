"""The YAML files in `experiments/`, with what the command line changes in them."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from dota_draft.data.selection import MAX_FOLDS
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.nicknames import find_hero
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.breakdowns import checked_breakdown
from dota_draft.evaluation.measures import check_by_pick, find_measure
from dota_draft.evaluation.picks.decisions import BY_PICK
from dota_draft.home import home, shipped
from dota_draft.store.selecting import PLAIN_RUNS
from dota_draft.studies.statistics import LOOKS
from dota_draft.words import command, key_of

MAX_FILE_BYTES = 100_000
MAX_RUNS = 10_000
AUTO = "auto"

Scalar = bool | int | float | str | None
Value = Scalar | list[Scalar]


_Split = BeforeValidator(lambda names: names.strip("[]").split(",") if isinstance(names, str) else names)
_Distinct = AfterValidator(lambda names: list(dict.fromkeys(names)))
MeasureName = Annotated[str, AfterValidator(lambda name: find_measure(name).name)]
HeroName = Annotated[str, AfterValidator(lambda name: hero_name(find_hero(name)))]
Measures = Annotated[list[MeasureName], Field(min_length=1), _Split, _Distinct]
Breakdowns = Annotated[list[Annotated[str, AfterValidator(checked_breakdown)]], _Split, _Distinct]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Definition(_Strict):
    name: str  # what other commands call the study, and the name of a search's recipe. The default is the file's name
    question: str = ""  # what the study asks. Its report shows it
    settings: dict[str, Value] = {}  # overrides for every run, as in `{arch: set, epochs: 12}`

    @model_validator(mode="after")
    def _name_suits_a_file(self) -> Self:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,79}", self.name):
            raise UserError(f"'{self.name}' cannot name a study. Add name=NAME: a letter, then letters, digits, _, -.")
        return self


class Ablation(Definition):
    """The keys of a study that `ablate` runs. An arm is one choice of settings, and each arm trains with several seeds.

    On the command line, any key of a run goes to every arm that does not set it itself. A key of the grid replaces that
    axis (`arch=set`), and a list of values adds an axis (`epochs=12,24`).
    """

    # how many seeds each arm trains with. `auto` adds seeds until the comparisons are decided
    seeds: Annotated[int, Field(ge=1, le=MAX_RUNS)] | Literal["auto"] = 3
    # with `seeds=auto`, no round of seeds starts once the rounds have taken this long, over every repeat of the command
    minutes: float | None = Field(default=None, gt=0)
    first_seed: int = Field(default=0, ge=0, lt=2**31)  # the seed to start from
    # cross-validate over all matches outside the test split, in this many folds
    folds: int | None = Field(default=None, ge=2, le=MAX_FOLDS)
    # a list of values for each key, as in `{mask: [complete, uniform]}`. Every combination is an arm
    grid: dict[str, Annotated[list[Value], Field(min_length=1)]] = {}
    # overrides for the arms at one level of the grid, as in `{arch=set: {lr: 0.001}}`
    where: dict[str, dict[str, Value]] = {}
    arms: dict[str, dict[str, Value]] = {}  # named arms, each with its own overrides, beside a grid or without one
    baseline: str | None = None  # compare every arm with this one, in place of the default pairs
    tuned: list[str] = []  # arms whose settings were chosen on validation, so that the report says so
    # compare these pairs of arms, the first minus the second, in place of the default pairs
    contrasts: list[tuple[str, str]] = []
    measures: Measures = ["scored", "5v5"]  # what the arms are compared on. The first measure ranks them
    # also take each measure by `rank`, `date`, `length`, `pick` or a column. A part needs 20 matches
    by: Breakdowns = []
    # a difference too small to matter, in nats for a log loss. Arms within it are equivalent
    margin: float = Field(default=0.0005, gt=0)
    advice_margin: float = Field(default=0.1, gt=0)  # the same for measures of advice, in points of win chance
    # the enemy against whom the report shows the heroes that a model moves furthest from the tier list. The default is
    # the most picked hero
    movers: HeroName | None = None

    @field_validator("seeds", mode="wrap")
    @classmethod
    def _number_or_auto(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValidationError:
            raise UserError(f"Bad seeds={given}. Give a whole number from 1 to {MAX_RUNS:,}, or seeds=auto.") from None

    @model_validator(mode="after")
    def _minutes_limit_rounds(self) -> Self:
        if self.minutes and not self.sequential:
            raise UserError(f"minutes={self.minutes:g} limits only seeds=auto. Add seeds=auto, or leave it out.")
        return self

    @model_validator(mode="after")
    def _has_picks_to_split(self) -> Self:
        if BY_PICK in self.by:
            check_by_pick(self.measures)
        return self

    @property
    def sequential(self) -> bool:
        return self.seeds == AUTO

    @property
    def starting_seeds(self) -> int:
        """How many seeds each arm gets before the first look."""
        return self.seeds if isinstance(self.seeds, int) else LOOKS[0]


class Range(_Strict):
    """Whole numbers at both ends make a range of whole numbers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise UserError(f"The range {self.low} to {self.high} must rise, and start above 0 if it has log: true.")
        return self


class Search(Definition):
    """The keys of a study that `sweep` runs.

    A key of a run that is given on the command line is fixed, and leaves the space. `seed` seeds both the training and
    the sampler.
    """

    # for each key, a list of choices or a range such as `{low: 0.0002, high: 0.03, log: true}`. Whole numbers at both
    # ends give whole numbers
    space: dict[str, Range | Annotated[list[Scalar], Field(min_length=1)]] = Field(min_length=1)
    objective: MeasureName = "uniform"  # the measure to optimise. The default weighs all 36 states equally
    # the total over every repeat of the command, with pruned and failed trials
    trials: int = Field(default=30, ge=1, le=MAX_RUNS)
    # no trial starts once all trials together have taken this long. On the command line without `trials`, it is the
    # only limit
    minutes: float | None = Field(default=None, gt=0)
    startup: int = Field(default=10, ge=1)  # how many trials are drawn at random before TPE takes over
    prune: bool = True  # stop trials whose validation curve falls behind


Kind = TypeVar("Kind", Ablation, Search)
_ON_COMMAND_LINE = {
    Ablation: (
        "name",
        "seeds",
        "minutes",
        "first_seed",
        "folds",
        "baseline",
        "measures",
        "by",
        "margin",
        "advice_margin",
        "movers",
    ),
    Search: ("name", "objective", "trials", "minutes", "startup", "prune"),
}


def find_file(given: str) -> Path:
    """A path, or a name in the user's `experiments/`, or a name in the shipped one."""
    if Path(given).expanduser().is_file():
        return Path(given).expanduser()
    folders = (shipped("experiments"), home() / "experiments")
    named = {path.stem: path for folder in folders for path in folder.glob("*.yaml")}
    if given not in named:
        raise unknown("study", given, named, folders[-1])
    return named[given]


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a study.")
    try:
        contents = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(contents, dict):
        raise UserError(f"{path} must hold keys and values. See docs/reference/studies.md.")
    return contents


def validated(kind: type[Kind], fields: Mapping[str, Any]) -> Kind:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            raise unknown("study key", problem["loc"][0], kind.model_fields) from None
        where = ".".join(map(str, problem["loc"][:2]))
        given = f"={fields[where]}" if isinstance(fields.get(where), Scalar) and where in fields else ""
        raise UserError(f"Bad {where}{given} in study '{fields['name']}': {problem['msg'].lower()}.") from None


def load(kind: type[Kind], given: str | Mapping[str, Any], words: Sequence[str]) -> tuple[Kind, list[str]]:
    """The definition with its own keys set from `words`, and the remaining words, which override the runs' config."""
    if isinstance(given, str):
        path = find_file(given)
        fields = {"name": path.stem} | _read(path)
    else:
        fields = {"name": "study", **given}
    if ("space" in fields) != (kind is Search):
        what, verb = ("a search", "sweep") if kind is Ablation else ("an ablation", "ablate")
        unsuited = set(_ON_COMMAND_LINE[kind]) - {"name"}
        suited: list[str] = [word for word in words if key_of(word) not in unsuited]
        how = command(verb, [given, *suited]) if isinstance(given, str) else f"dota_draft.api.{verb}"
        raise UserError(f"'{fields['name']}' is {what}. Run it with: {how}")
    own = {key: value for key, _, value in (word.partition("=") for word in words) if key in _ON_COMMAND_LINE[kind]}
    if "minutes" in own and kind is Search:
        fields["trials"] = MAX_RUNS  # unless the command also gives a total
    if own.get("seeds", AUTO) != AUTO:
        fields.pop("minutes", None)  # the file's time limit applies only to its seeds=auto
    if (fields | own)["name"] == PLAIN_RUNS:
        raise UserError(f"The name '{PLAIN_RUNS}' is kept for reports of plain runs. Add name=OTHER.")
    return validated(kind, fields | own), [word for word in words if word.partition("=")[0] not in own]
