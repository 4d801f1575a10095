"""commands.md, from what `--help` prints."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer

from dota_draft import cli
from scripts.reference.descriptions import required
from scripts.reference.markdown import code, fenced, table

_TYPED = re.compile(r"`[^`]+`|(?<![\w-])(--?[a-z][\w-]*|[\w.,*]+=\S*[\w*]|[A-Z]+(_[A-Z]+)+)")


def _marked(help_text: str) -> str:
    """Help is plain text. This sets its flags, settings and environment variables as code."""
    return _TYPED.sub(lambda found: code(found[0].strip("`")), help_text)


def _spelling(parameter: Any, command: Any) -> str:
    if parameter.param_type_name == "argument":
        return code(parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs == -1))
    return code(parameter.get_help_record(typer.Context(command))[0])


def _default(parameter: Any) -> str:
    if parameter.required:
        return " Required."
    if isinstance(parameter.show_default, str):
        return f" Default: {parameter.show_default}."
    has_none = parameter.default in (None, ()) or parameter.default is False
    return "" if has_none else f" Default: {code(parameter.default)}."


def options_of(command: Any) -> str:
    rows = []
    for parameter in command.params:
        meaning = required(parameter.help, f"{parameter.opts[0]} of `{command.name}`")
        variable = f" Also read from {parameter.envvar}." if parameter.envvar else ""
        rows.append([_spelling(parameter, command), _marked(meaning + variable) + _default(parameter)])
    return table(["Option", "Meaning"], rows)


def _paragraphs(verb: Any) -> list[str]:
    """Click keeps the lines of a paragraph that starts with \\b, and here those hold examples."""
    parts = inspect.cleandoc(required(verb.help, f"The verb `{verb.name}`")).split("\n\n")
    return [fenced(part.removeprefix("\b\n")) if part.startswith("\b") else _marked(part) for part in parts]


def page() -> Iterator[str]:
    program = typer.main.get_command(cli.app)
    yield "# Commands"
    yield (
        "`dota-draft VERB --help` prints each of these entries. [Config keys](config.md) lists what `KEY=VALUE` can "
        "set, and [the Python API](api.md) has a function for every verb. These options need no verb:"
    )
    yield options_of(program)
    for heading, names in cli.VERB_GROUPS.items():
        yield f"## {heading}"
        for name in names.split():
            yield from (f"### {name}", *_paragraphs(program.commands[name]), options_of(program.commands[name]))
