"""config.md, from the comments in conf/ and experiments/, and those of the keys that studies and commands add."""

from collections.abc import Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import yaml

from dota_draft.studies import definition
from dota_draft.words import as_words, flatten
from scripts.reference.descriptions import CHECKOUT, Module, comment_on, required
from scripts.reference.markdown import code, sentence, table

COLUMNS = ["Key", "Default", "Meaning"]


class YamlFile:
    def __init__(self, path: Path) -> None:
        text = path.read_text(encoding="utf-8")
        self.path, self.lines, self.values = path, text.splitlines(), yaml.safe_load(text) or {}
        self.line_of = dict(_key_lines(yaml.compose(text)))

    @property
    def opening(self) -> str:
        """The comment at its top, without Hydra's `@package` line."""
        comments = takewhile(lambda line: line.startswith("# "), self.lines)
        return " ".join(line.removeprefix("# ") for line in comments if not line.startswith("# @"))

    def meaning(self, key: str) -> str:
        return sentence(required(comment_on(self.lines, self.line_of[key]), f"{key} in {self.path}"))

    def section(self, key: str) -> str:
        """The nearest comment above it that starts with ##."""
        return [line for line in self.lines[: self.line_of[key]] if line.startswith("## ")][-1].removeprefix("## ")


def _key_lines(node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Each dotted key, with the index of its line."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _key_lines(item, prefix)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield prefix + key.value, key.start_mark.line
            yield from _key_lines(value, f"{prefix}{key.value}.")


def primary() -> YamlFile:
    return YamlFile(CHECKOUT / "conf" / "config.yaml")


def _chosen(values: dict[str, Any]) -> dict[str, str]:
    """The option that a file's `defaults` take from each group."""
    entries = [entry for entry in values.get("defaults", []) if isinstance(entry, dict)]
    return {group.removeprefix("override /"): name for entry in entries for group, name in entry.items()}


def option(group: str, file: YamlFile) -> Iterator[str]:
    is_global = file.lines[0] == "# @package _global_"
    prefix = "" if is_global else f"{group}."
    settings = flatten({key: value for key, value in file.values.items() if key != "defaults"}, prefix)
    own = {key: value for key, value in settings.items() if key.startswith(f"{group}.")}
    others = _chosen(file.values) | {key: value for key, value in settings.items() if key not in own}
    sets = f" It sets {', '.join(map(code, as_words(others)))}." if others else ""
    yield from (f"#### {group}={file.path.stem}", required(file.opening, str(file.path)) + sets)
    keys = [key for key in own if not key.endswith("._target_")]
    yield table(COLUMNS, ([code(key), code(own[key]), file.meaning(key.removeprefix(prefix))] for key in keys))


def _run_keys() -> Iterator[str]:
    file = primary()
    settings = flatten({key: value for key, value in file.values.items() if key not in ("defaults", "hydra")})
    yield "## Keys of a run"
    for section, keys in groupby(settings, file.section):
        yield f"### {section}"
        yield table(COLUMNS, ([code(key), code(settings[key]), file.meaning(key)] for key in keys))
    yield "## Config groups"
    yield "`GROUP=OPTION` chooses the file `conf/GROUP/OPTION.yaml`. You can [add your own](extending.md)."
    for group, default in _chosen(file.values).items():
        if "hydra/" not in group:
            yield from (f"### {group}", f"{file.meaning(f'defaults.{group}')} The default is {code(default)}.")
            for path in sorted((CHECKOUT / "conf" / group).glob("*.yaml")):
                yield from option(group, YamlFile(path))


def _study_keys(kind: type[definition.Definition]) -> Iterator[str]:
    module, rows = Module("studies.definition"), []
    for key, field in kind.model_fields.items():
        owner = "Definition" if key in definition.Definition.model_fields else kind.__name__
        default = "" if field.is_required() or field.default in (None, "", [], {}) else code(field.default)
        typed = "" if key in definition._ON_COMMAND_LINE[kind] else " Only in the file."
        rows.append([code(key), default, sentence(module.described(f"{owner}.{key}")) + typed])
    yield from (module.described(kind.__name__), table(COLUMNS, rows))


def _meanings(entries: dict[str, str]) -> str:
    return table(["Key", "Meaning"], ([code(key), sentence(meaning)] for key, meaning in entries.items()))


def _shipped_studies() -> Iterator[list[str]]:
    for path in sorted((CHECKOUT / "experiments").glob("*.yaml")):
        file = YamlFile(path)
        question = required(file.values.get("question"), str(path))
        yield [code(path.stem), code("sweep" if "space" in file.values else "ablate"), f"{question} {file.opening}"]


def page() -> Iterator[str]:
    yield "# Config keys"
    yield (
        "Give a key as an override, as in `dota-draft train arch=set arch.width=128 epochs=4`. The same keys work in "
        "`ablate` and `sweep`, in a study's file and [from Python](api.md). [Training](training.md) and "
        "[studies](studies.md) say how they fit together."
    )
    yield from _run_keys()
    yield "## Keys of a command"
    yield "These say where and whether runs train. They are no part of a run's config or its cache key."
    retrain = {"retrain": Module("launch").described("_split_retrain")}
    yield _meanings(Module("runs.workers.settings").entries("WORDS") | retrain)
    yield from ("## Keys of an ablation", *_study_keys(definition.Ablation))
    yield from ("## Keys of a search", *_study_keys(definition.Search))
    loading = Module("studies.loading")
    yield "## Keys of a report"
    judging = ", ".join(code(key.value) for key in loading.find("_JUDGING").value.elts)
    yield f"`report` can judge the same runs again with [an ablation's](#keys-of-an-ablation) {judging}. It also takes:"
    yield _meanings(loading.entries("_SHOWING"))
    yield from ("## Shipped studies", table(["Study", "Verb", "Question"], _shipped_studies()))
