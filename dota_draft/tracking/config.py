"""The typed, resolved config of one run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dota_draft.data.simulator import Simulation
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.training.recipe import Recipe

GROUPS = ("arch", "mask", "target", "recipe")


@dataclass(frozen=True)
class RunConfig(Recipe):
    """The keys of `conf/config.yaml`, and how they were chosen."""

    arch: dict[str, Any]
    mask: dict[str, Any]
    target: dict[str, Any]
    snapshot: str | None
    device: str
    init_from: str | None
    refit: bool
    simulation: Simulation
    diagnostics: Diagnostics
    choices: dict[str, str]  # the option taken from each of `GROUPS`
    overrides: list[str]  # as on the command line

    @property
    def run_name(self) -> str:
        """For example `transformer-uniform epochs=4 seed=0 @vh`."""
        arm, recipe, target = "{arch}-{mask}".format(**self.choices), self.choices["recipe"], self.choices["target"]
        words = [arm if target == "outcome" else f"{arm}-{target}"] + [f"({recipe})"] * (recipe != "reference")
        keys = {text: text.lstrip("+~").partition("=")[0] for text in self.overrides}
        unsaid = ("snapshot", "seed", "refit", "device", "simulation", "diagnostics")
        words += [text[:30] for text, key in keys.items() if key not in GROUPS and key.split(".")[0] not in unsaid]
        return " ".join([*words, *["refit"] * self.refit, f"seed={self.seed}", f"@{self.snapshot}"])


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested keys as dotted ones."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
