"""Results go to stdout and progress to stderr. Users' text is never read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from dota_draft.errors import UserError, redact

_progress_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    _progress_console.print(message)


def printable(text: str) -> str:
    """On one line, and without the control characters by which someone else's text could steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def progress_bar() -> Progress:
    """Drawn only on a terminal. Bars nest, because they share one console."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=_progress_console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        disable=not _progress_console.is_terminal,
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """The first `text_columns` columns are left-aligned, the rest right-aligned. A list fills a cell line by line."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(printable(name), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        cells = (cell if isinstance(cell, list) else [cell] for cell in row)
        table.add_row(*("\n".join(printable(str(line)) for line in lines) for lines in cells))
    print(f"\n{title}")
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 240).print(table)


@contextmanager
def plain_errors() -> Iterator[None]:
    """A mistake, a full disk or Ctrl-C ends in one message and a non-zero exit."""
    try:
        yield
    except BrokenPipeError:
        raise SystemExit(141) from None
    except (UserError, OSError) as error:
        raise SystemExit(redact(f"Error: {error}")) from None
    except KeyboardInterrupt:
        note("Interrupted. Repeat the command to carry on.")
        raise SystemExit(130) from None
