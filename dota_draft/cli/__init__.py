"""`dota-draft VERB`. A verb declares its options, calls `dota_draft.api`, and prints the result."""

import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dota_draft.cli import advisor, data, runs, store, studies
from dota_draft.process import own_the_terminal, own_this_process
from dota_draft.terminal import plain_errors

VERB_GROUPS = {
    "For researchers: train and compare models": "ablate report train evaluate sweep confirm predict",
    "For researchers: keep and share results": "runs studies ui export import rerun delete",
    "For players: get advice on a draft": "serve advise counters pool update pin",
    "For both: bring in matches": "ingest collect snapshot snapshots simulate",
}


class _VerbsByUser(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each verb with the first line of its docstring, which Typer would cut short."""
        for heading, verbs in VERB_GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(verb, str(self.commands[verb].help).splitlines()[0]) for verb in verbs.split()])


app = typer.Typer(
    cls=_VerbsByUser,
    help="Tracked ablations of Dota 2 draft models, and the pick advisor they produce.",
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verbs in (data, runs, studies, store, advisor):
    app.add_typer(verbs.app)


@app.callback(invoke_without_command=True, subcommand_metavar="COMMAND [ARGS]...")
def _before_any_verb(asked: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if asked:
        print(f"dota-draft {version('dota-draft')}")
        raise typer.Exit


def run_verb(words: Sequence[str]) -> None:
    """Ends in `SystemExit`, and leaves the process as it was."""
    with plain_errors():
        try:
            typer.main.get_command(app).main(words, "dota-draft")  # `app()` would replace sys.excepthook
        except SystemExit as ended:
            if ended.code == 130:  # Typer's silent translation of Ctrl-C
                raise KeyboardInterrupt from None
            raise


def main(verb: Sequence[str] = ()) -> None:
    """The entry point of a process that is one command."""
    own_this_process()
    own_the_terminal()
    run_verb([*verb, *sys.argv[1:]])
