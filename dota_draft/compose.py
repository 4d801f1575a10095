"""Hydra: from `key=value` overrides to typed configs. A `conf/` in the user's folder adds to the shipped one."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter, ValidationError

from dota_draft.errors import UserError, unknown
from dota_draft.home import home, options, own_conf, shipped
from dota_draft.tracking.config import GROUPS, RunConfig, flatten
from dota_draft.training.device import ONE_DEVICE
from dota_draft.workers.settings import WORDS

_RUN_CONFIG = TypeAdapter(RunConfig)
_NAMES = ("snapshot", "init_from")  # a name such as 7.40, or a run id such as 12e4, must not be read as a number
_LAUNCHERS = 'joblib, submitit_local and submitit_slurm come with: pip install ".[launchers]"'


class UserFolder(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in filter(Path.is_dir, own_conf()):
            search_path.append("user", f"file://{folder}")


Plugins.instance().register(UserFolder)
OmegaConf.register_new_resolver("dota_draft.home", home, replace=True)


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
        key = getattr(cause, "full_key", None)
        raise UserError(f"Bad setting{f' {key}' if key else ''}: {str(cause).splitlines()[0]}") from None


def quote_names(override: str) -> str:
    key, _, value = override.partition("=")
    if key not in _NAMES or value in ("", "null") or value[0] in "'\"" or "(" in value:
        return override
    return f"{key}=" + ",".join(f"'{name}'" for name in value.split(","))


def _parse(overrides: Sequence[str]) -> list[Override]:
    parsed = []
    for text in overrides:
        try:
            parsed += OverridesParser.create().parse_overrides([quote_names(text)])
        except HydraException:
            raise UserError(f"Cannot read '{text}'. Settings are written key=value, as in epochs=4.") from None
    if any(override.key_or_group == "device" and override.is_sweep_override() for override in parsed):
        raise UserError(ONE_DEVICE)
    return parsed


def _compose(overrides: Sequence[str]) -> DictConfig:
    with hydra.initialize_config_dir(str(shipped("conf")), version_base="1.3"):
        return hydra.compose("config", list(overrides), return_hydra_config=True)


def _check_names(overrides: Sequence[Override]) -> None:
    groups = [override for override in overrides if override.key_or_group in GROUPS]
    for override in groups:
        if str(override.value()) not in options(override.key_or_group):
            raise unknown(override.key_or_group, override.value(), options(override.key_or_group))
    settings = dict(flatten(_settings(_compose([str(override.input_line) for override in groups]))))
    for override in overrides:
        key = override.key_or_group
        if key.split(".")[-1] in ("devices", "gpus", "num_nodes", "strategy"):
            raise UserError(ONE_DEVICE)
        if key in WORDS:
            raise UserError(f"{key} is no setting of a run. Give it on the command line, as {key}={override.value()}.")
        if key not in (*settings, *GROUPS) and not override.is_hydra_override():
            raise unknown("key", key, [name for name in (*settings, *GROUPS, *WORDS) if not name.endswith("_target_")])


def _settings(composed: DictConfig) -> dict[str, Any]:
    ours = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return OmegaConf.to_container(ours, resolve=True)  # type: ignore[return-value]


def typed(composed: DictConfig, hydra_state: DictConfig) -> RunConfig:
    if str(home()) not in sys.path:
        sys.path.append(str(home()))  # for the modules that the user's `_target_`s name
    with _config_errors():
        choices = {group: hydra_state.runtime.choices[group] for group in GROUPS}
        settings = _settings(composed) | {"choices": choices, "overrides": list(hydra_state.overrides.task)}
    given = {text.partition("=")[0] for text in hydra_state.overrides.task}
    if "epochs" in given and "enough_steps" not in given:
        settings["enough_steps"] = None  # a length that was asked for outranks the recipe's own
    try:
        return _RUN_CONFIG.validate_python(settings, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "unexpected_keyword_argument":
            raise unknown("key", key, dict(flatten(settings)).keys() - {key}) from None
        raise UserError(f"Bad setting {key}={problem['input']}: {problem['msg'].lower()}.") from None


def compose(overrides: Sequence[str]) -> RunConfig:
    """The config of one run. A mistyped group, key or value raises `UserError` with the valid choices."""
    parsed = _parse(overrides)
    if sweep := next((override for override in parsed if override.is_sweep_override()), None):
        raise UserError(f"'{sweep.input_line}' lists several values. To train each, use train -m or ablate.")
    with _config_errors():
        try:
            composed = _compose([str(override.input_line) for override in parsed])
        except HydraException as error:
            if "Could not find 'hydra/launcher/" in str(error):
                raise UserError(f"{str(error).splitlines()[0]}. {_LAUNCHERS}") from None
            _check_names([override for override in parsed if not override.is_add()])
            raise
    return typed(composed, composed.hydra)


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each run in a multirun, in Hydra's order."""
    values = []
    for override in _parse(overrides):
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise UserError(f"'{override.input_line}' is not a list of values. To search a range: dota-draft sweep.")
        swept = override.sweep_string_iterator() if override.is_sweep_override() else None
        values.append([f"{override.get_key_element()}={v}" for v in swept] if swept else [str(override.input_line)])
    return [list(run) for run in itertools.product(*values)]
