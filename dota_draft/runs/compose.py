"""Hydra: from `key=value` words to typed configs. A `conf/` in the user's folder adds to the shipped one."""

import glob
import inspect
import itertools
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter, ValidationError

from dota_draft.data.selection import Selection
from dota_draft.errors import UserError, unknown
from dota_draft.home import groups, options, own_conf, shipped
from dota_draft.models.networks import CODES
from dota_draft.named_code import name_of
from dota_draft.runs.config import RunConfig, keys_of, text_keys
from dota_draft.runs.keys import version_of
from dota_draft.runs.workers.settings import WORDS
from dota_draft.store.paths import runs_folder
from dota_draft.training.device import ONE_DEVICE
from dota_draft.training.optimizers import FROM_THE_RUN
from dota_draft.words import flatten, key_of, value_of

# The shipped `config.yaml` goes by another name, so that one of the user's own, for another program, cannot hide it.
PRIMARY = "dota_draft"
_SEARCH_PATH = "hydra.searchpath"
_RUN_CONFIG = TypeAdapter(RunConfig)
_LAUNCHERS = 'For joblib, submitit_local or submitit_slurm, run in the project\'s folder: pip install ".[launchers]"'
_SWEEPERS = (  # Hydra's Optuna plugin pins an Optuna that is too old for `sweep`
    "For a grid, list the values: dota-draft train -m seed=0,1,2. For a search with Optuna, use dota-draft sweep."
)
_IN_QUOTES = r"'(?:\\.|[^'\\])*'|" + r'"(?:\\.|[^"\\])*"'
_one_at_a_time = threading.RLock()  # Hydra's state is the whole process's
Composed = tuple[DictConfig, dict[str, str]]  # the settings, and the option that was taken from each group


@contextmanager
def own_hydra() -> Iterator[None]:
    """Hydra ready for our config. A caller that is a Hydra program too gets its own back."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        _store_primary_config()
        yield
    finally:
        GlobalHydra.instance().hydra = callers


def _store_primary_config() -> None:
    """Give Hydra `config.yaml`, with the folders to find options in. The user's come before the shipped one."""
    primary = yaml.safe_load((shipped("conf") / "config.yaml").read_bytes())
    primary["hydra"]["searchpath"] = _search_path()
    primary["hydra"]["sweep"]["dir"] = _literal(str(runs_folder() / "multirun"))
    ConfigStore.instance().store(PRIMARY, primary)


def _search_path() -> list[str]:
    return [_literal(f"file://{folder}") for folder in (*filter(Path.is_dir, own_conf()), shipped("conf"))]


def config_dir_word(folder: Path) -> str:
    """Hydra's `--config-dir` as an override, which reaches every worker and the run's recorded command."""
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder} is not a folder.")
    return f"{_SEARCH_PATH}=[{_quoted(_literal(f'file://{folder.resolve()}'))}]"


def with_search_path(word: str) -> str:
    """`hydra.searchpath=[...]` adds to our folders. In Hydra it replaces them, and no shipped option would be found."""
    if key_of(word) != _SEARCH_PATH:
        return word
    given = word.partition("=")[2].removeprefix("[").removesuffix("]")
    return f"{_SEARCH_PATH}=[{','.join(filter(None, [given, *map(_quoted, _search_path())]))}]"


def _literal(path: str) -> str:
    return path.replace("${", "\\${")


def option_for(group: str, code: Any) -> str:
    """Make a class or function an option of a group, with its plain defaults as settings. Returns the option's name."""
    target = name_of(code, version_of)
    parameters = list(inspect.signature(code).parameters.values())
    # The first parameters are what the run passes in.
    parameters = parameters[{"callbacks": 0, "loss": 2}.get(group, 1) :]
    if group == "arch":
        parameters = [p for p in parameters if p.name != CODES or p.default is not p.empty]
    if group == "optimizer":
        parameters = [p for p in parameters if p.name not in FROM_THE_RUN]
    plain = (bool, int, float, str, type(None))
    settings = {p.name: p.default for p in parameters if isinstance(p.default, plain)}
    settings |= {p.name: "???" for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD}
    name = target.rpartition(".")[2]
    # A name that already stands for something else is lengthened, so that two classes never become one arm.
    stored = ConfigStore.instance().repo.get(group, {})
    targets = {file.removesuffix(".yaml").casefold(): entry.node[group]["_target_"] for file, entry in stored.items()}
    targets |= dict.fromkeys(map(str.casefold, options(group)), "")
    if targets.get(name.casefold(), target) != target:
        name = target.strip("_").replace(".", "_")
    node = {group: {"_target_": target, **settings}, **_inherited_rates(code)}
    if (earlier := stored.get(f"{name}.yaml")) and repr(earlier.node) != repr(node):  # its defaults were edited
        _options_composed.cache_clear()
    ConfigStore.instance().store(name, node, group, package="_global_")
    return name


def _inherited_rates(code: Any) -> dict[str, float]:
    """A subclass of a shipped architecture inherits its `lr` and `weight_decay`, so that the two compare fairly."""
    ancestors = {f"{each.__module__}.{each.__name__}" for each in getattr(code, "__mro__", ())}
    shipped_options = [yaml.safe_load(file.read_bytes()) for file in (shipped("conf") / "arch").glob("*.yaml")]
    related = [option for option in shipped_options if option.get("arch", option)["_target_"] in ancestors]
    return {key: option[key] for option in related for key in FROM_THE_RUN if key in option}


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
        key = getattr(cause, "full_key", None)
        raise UserError(f"Bad setting{f' {key}' if key else ''}: {str(cause).splitlines()[0]}") from None


def quote_names(word: str) -> str:
    """The word, with Hydra's quotes around a value that is a name or a path, and so may hold any character."""
    key, _, value = word.partition("=")
    if key_of(word) == "train_where":
        return f"{key}=" + ",".join(map(_quoted_condition, _conditions(value)))
    if key_of(word) not in text_keys() or value in ("", "null") or value[0] in "'\"":
        return word
    with suppress(OSError, RuntimeError):  # too long for a path, or under nobody's ~
        if Path(value).expanduser().is_file():
            return f"{key}={_quoted(value)}"
    if re.fullmatch(r"\w+\(.*\)", value):  # one of Hydra's functions, such as choice(a,b)
        return word
    # Each name, whether alone, among several values or inside a list.
    return f"{key}=" + re.sub(r"""\s*('[^']*'|"[^"]*"|[^,\[\]]+)""", lambda name: _quoted(name[1].strip()), value)


def _quoted(name: str) -> str:
    return name if name in ("null", "") or name[0] in "'\"" else QuotedString(name, Quote.single).with_quotes()


def _conditions(value: str) -> list[str]:
    """Split a list of conditions at the commas outside brackets and quotes. A single SQL condition has none there."""
    conditions, depth = [""], 0
    for piece in re.findall(rf"{_IN_QUOTES}|.", value, re.DOTALL):
        depth += (piece in "([") - (piece in ")]")
        if piece == "," and not depth:
            conditions.append("")
        else:
            conditions[-1] += piece
    return [condition.strip() for condition in conditions]


def _quoted_condition(condition: str) -> str:
    """Wrap it in double quotes, since SQL strings use single ones."""
    if condition == "null" or re.fullmatch(_IN_QUOTES, condition):
        return condition
    return QuotedString(condition, Quote.double).with_quotes()


def _parse_word(word: str) -> Override:
    """Parse an override. A value that Hydra's grammar does not allow is read as plain text."""
    key, equals, value = word.partition("=")
    for spelling in (quote_names(word), key + equals + _quoted(value)):
        with suppress(HydraException):
            return OverridesParser.create().parse_overrides([spelling])[0]
    raise UserError(f"Cannot read '{word}'. Settings are written key=value, as in epochs=4.")


def _parse(words: Sequence[str]) -> list[Override]:
    parsed = list(map(_parse_word, words))
    if any(override.key_or_group == "device" and override.is_sweep_override() for override in parsed):
        raise UserError(ONE_DEVICE)
    for word in words:
        other_sweeper = key_of(word) == "hydra/sweeper" and value_of(word) != "basic"
        if other_sweeper or key_of(word).startswith("hydra.sweeper.params"):
            raise UserError(f"'{word}' is not supported. {_SWEEPERS}")
    return parsed


def _words(overrides: Iterable[Override]) -> tuple[str, ...]:
    return tuple(str(override.input_line) for override in overrides)


def _ask_hydra(words: Sequence[str]) -> Composed:
    with _one_at_a_time, own_hydra(), hydra.initialize(config_path=None, version_base="1.3"):
        composed = hydra.compose(PRIMARY, list(map(with_search_path, words)), return_hydra_config=True)
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return settings, dict(composed.hydra.runtime.choices)


def _conf_files() -> tuple[tuple[Path, bytes], ...]:
    """Unlike `Path.rglob`, `glob` follows linked folders, as Hydra does, and skips an editor's hidden lock files."""
    folders = shipped("conf"), *own_conf()
    files = (folder / name for folder in folders for name in glob.glob("**/*.yaml", root_dir=folder, recursive=True))  # noqa: PTH207
    return tuple((file, file.read_bytes()) for file in files if file.is_file())


def _chooses_an_option(override: Override) -> bool:
    """`arch=set` does. `arch={width: 32}` only changes a value."""
    return override.key_or_group in groups() and not isinstance(override.value(), dict)


@lru_cache(maxsize=256)
def _options_composed(choices: tuple[str, ...], conf_files: tuple[object, ...]) -> Composed:
    """Cached, since Hydra takes a tenth of a second and cells share options. `conf_files` changes with any edit."""
    return _ask_hydra(choices)


def _composed(overrides: Sequence[Override]) -> Composed:
    """Plain changes of a value are made in a copy of the options' config. Anything else goes to Hydra whole."""
    values = [each for each in overrides if not _chooses_an_option(each)]
    if all(each.type == OverrideType.CHANGE and not (each.package or each.is_hydra_override()) for each in values):
        composed, taken = deepcopy(_options_composed(_words(filter(_chooses_an_option, overrides)), _conf_files()))
        OmegaConf.set_struct(composed, True)
        with suppress(OmegaConfBaseException):  # Hydra will say what is wrong
            for each in values:
                OmegaConf.update(composed, each.key_or_group, each.value(), merge=True)
            return composed, taken
    return _ask_hydra(_words(overrides))


def _check_names(overrides: Sequence[Override]) -> None:
    choices = list(filter(_chooses_an_option, overrides))
    for override in choices:
        group, stored = override.key_or_group, ConfigStore.instance().repo.get(override.key_or_group, {})
        if str(override.value()) not in options(group) and f"{override.value()}.yaml" not in stored:
            raise unknown(group, override.value(), options(group), own_conf()[0] / group)
    composed, _ = _composed(choices)
    settings = flatten(OmegaConf.to_container(composed))  # type: ignore[arg-type]
    for override in overrides:
        key = override.key_or_group
        if key.split(".")[-1] in ("devices", "gpus", "num_nodes", "strategy"):
            raise UserError(ONE_DEVICE)
        if key in WORDS:
            raise UserError(
                f"{key} is not a setting of a run. Give it on the command line, as {key}={override.value()}."
            )
        if key not in (*settings, *groups()) and not override.is_hydra_override():
            known = (*settings, *groups(), *WORDS)
            raise unknown("key", key, [name for name in known if not name.endswith("_target_")])


def as_run_config(composed: DictConfig, taken: Mapping[str, str], words: list[str]) -> RunConfig:
    """`taken` is the option of each group, and `words` are the overrides."""
    with _config_errors():
        settings: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    choices = {group: option for group, option in taken.items() if group in groups()}
    known, given = set(flatten(settings)), set(map(key_of, words))
    if "epochs" in given and "enough_steps" not in given:
        settings["enough_steps"] = None  # a length that was asked for outranks the recipe's own
    if isinstance(inputs := settings.get("inputs", []), str | None):  # inputs=region, or inputs=null
        settings["inputs"] = [inputs] if inputs else []
    settings["selection"] = {key: settings.pop(key) for key in keys_of(Selection) if key in settings}
    try:
        return _RUN_CONFIG.validate_python(settings | {"choices": choices, "overrides": words}, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])).removeprefix("selection.")
        if problem["type"] == "unexpected_keyword_argument":
            raise unknown("key", key, known - {key}) from None
        if problem["type"] == "missing":
            raise UserError(f"A run needs the setting {key}. Do not remove it.") from None
        raise UserError(f"Bad setting {key}={problem['input']}: {problem['msg'].lower()}.") from None


def compose(words: Sequence[str]) -> RunConfig:
    """The config of one run. A mistyped group, key or value raises `UserError` with the valid choices."""
    parsed = _parse(words)
    if sweep := next((override for override in parsed if override.is_sweep_override()), None):
        raise UserError(f"'{sweep.input_line}' lists several values. To train each, use train -m or ablate.")
    with _config_errors():
        try:
            composed, taken = _composed(parsed)
        except HydraException as error:
            if "Could not find 'hydra/launcher/" in str(error):
                raise UserError(f"{str(error).splitlines()[0]}. {_LAUNCHERS}") from None
            if _SEARCH_PATH not in map(key_of, words):  # only Hydra knows the options in further folders
                _check_names([override for override in parsed if not override.is_add()])
            raise
    return as_run_config(composed, taken, list(_words(parsed)))


def expand(words: Sequence[str]) -> list[list[str]]:
    """The words of each run in a multirun, in Hydra's order."""
    values = []
    for override in _parse(words):
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise UserError(f"'{override.input_line}' is not a list of values. A range belongs in a search's `space`.")
        swept = override.sweep_string_iterator() if override.is_sweep_override() else None
        values.append([f"{override.get_key_element()}={v}" for v in swept] if swept else [str(override.input_line)])
    return [list(run) for run in itertools.product(*values)]
