"""`dota-draft VERB`."""

from importlib.metadata import version
from typing import Annotated

import typer

from dota_draft.cli import advisor, data, runs, store, studies, update
from dota_draft.terminal import plain_errors

app = typer.Typer(
    help="Tracked ablations of Dota 2 draft models, and the pick advisor they produce.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verbs in (data, runs, studies, store, update, advisor):
    app.add_typer(verbs.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dota-draft {version('dota-draft')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    with plain_errors():
        try:
            app()
        except SystemExit as ended:
            if ended.code == 130:  # Typer's silent translation of Ctrl-C
                raise KeyboardInterrupt from None
            raise
