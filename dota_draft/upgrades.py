"""Stored data of earlier releases, brought to today's form as it is opened. No other module knows an older format."""

from typing import Any

_TRANSFORMER = "dota_draft.models.transformer.SlotTransformer"


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run's resolved config. A setting that came later gets the value that the run in effect had."""
    if config["arch"]["_target_"] == _TRANSFORMER:
        config = config | {"arch": {"init": "even", "signed": 0.0} | config["arch"]}
    return {"augment": {}, "warm_start": config.get("choices", {}).get("target") == "teacher"} | config
