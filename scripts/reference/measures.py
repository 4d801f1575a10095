"""measures.md, from the tables of `evaluation/measures.py`."""

from collections.abc import Iterator

from dota_draft.evaluation.measures import find_measure
from scripts.reference.config import primary
from scripts.reference.descriptions import Module, required
from scripts.reference.markdown import code, sentence, table


def _settings(name: str) -> dict[str, object]:
    measure = find_measure(name)
    return measure.measurement.settings | ({"pick": "all"} if measure.read_pick else {})


def _row(name: str, meaning: str) -> list[str]:
    measure = find_measure(name)
    unit = "nats" if measure.label.startswith("log loss") else measure.unit
    settings = ", ".join(code(f"{key}={value}") for key, value in _settings(name).items())
    return [code(name), sentence(meaning), unit, measure.direction.split()[0], settings]


def _setting_meaning(key: str) -> str:
    """A setting is a key of `diagnostics`, or else `find_measure` lists it."""
    if key in primary().values["diagnostics"]:
        return f"{primary().meaning(f'diagnostics.{key}')} The default is the run's `diagnostics.{key}`."
    listed = Module("evaluation.measures").about("find_measure").partition(f"\n- `{key}`: ")[2]
    return sentence(required(listed.partition("\n- ")[0], f"The measures' setting {key}"))


def page() -> Iterator[str]:
    module = Module("evaluation.measures")
    sections = {
        "Log loss": {"3v2": module.described("STATE_NAMES")}
        | module.entries("STATE_SETS")
        | module.entries("SUMMARIES")
        | {"real_prefixes": Module("evaluation.forecasts").described("real_prefixes")},
        "Other measures of forecasts": module.entries("_AT_A_STATE"),
        "Measures of advice": module.entries("GAINS"),
    }
    yield "# Measures"
    yield (
        "Name measures in a study, as in `measures=scored,worth`, or give them to `evaluate --measures`. Settings "
        "follow colons, as in `worth:pick=5:pool=all`. `MODULE.FUNCTION` names [a measure of your own](extending.md). "
        "Points are percentage points of win chance. [What the measures mean](../methods/measures.md) says how each "
        "is computed and what it cannot show."
    )
    for heading, meanings in sections.items():
        rows = [_row(name, meaning) for name, meaning in meanings.items()]
        yield from (f"## {heading}", table(["Measure", "Meaning", "Unit", "Better if", "Default settings"], rows))
    keys = sorted({key for meanings in sections.values() for name in meanings for key in _settings(name)})
    yield from ("## Settings", table(["Setting", "Meaning"], ([code(key), _setting_meaning(key)] for key in keys)))
    yield from ("## Names in MLflow", Module("evaluation.measurements").described("Measurement.metrics"))
