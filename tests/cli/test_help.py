import inspect

import typer

from dota_draft import cli


def test_help_lists_every_verb_once_with_its_whole_summary_on_one_line(dota_draft, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.split(maxsplit=1) for line in dota_draft("--help").splitlines()]
    for name, verb in typer.main.get_command(cli.app).commands.items():
        assert lines.count([name, inspect.cleandoc(verb.help).split("\n\n")[0]]) == 1, name
