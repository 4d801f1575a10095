"""Follows a page of the manual as its reader would. What a block of code means goes by its language:

sh       `dota-draft` commands
python   a script, unless it is a file
text     what the last command or script printed: the first paragraphs, as many as are shown
a file   any block whose first line is a comment that holds its path, such as `# conf/arch/mine.yaml`

Other blocks are left alone. A picture named `images/STUDY-FIGURE.png` is that figure of that study's report.
"""

import io
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from dota_draft import api
from dota_draft.cli import run_verb

CHECKOUT = Path(__file__).parents[2]
# Pages that are followed in one folder, since each carries on from the one before.
READINGS = [
    ("docs/tutorial.md", "README.md", "docs/how-to/put-a-table-in-a-paper.md"),
    ("docs/how-to/bring-my-file.md",),
    ("docs/how-to/collect-matches.md",),
    ("docs/how-to/add-an-input.md",),
    ("docs/how-to/run-a-search.md",),
    ("docs/how-to/extend.md",),
    ("docs/how-to/advise-me-tonight.md",),
    ("docs/reference/advisor.md",),
]
_BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<text>.*?)^```", re.S | re.M)
_FILE = re.compile(r"# (\S+\.\w+)\n")


def read(page: str) -> str:
    return (CHECKOUT / page).read_text(encoding="utf-8")


def write_files(page: str, home: Path) -> None:
    for block in _BLOCK.finditer(read(page)):
        if named := _FILE.match(block["text"]):
            (path := home / named[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block["text"], encoding="utf-8")


@contextmanager
def _stand_in_for_opendota() -> Iterator[str]:
    """With 6,000 matches of the day after the starter's."""
    from opendota_server import Server, world_of
    from starter_world import matches_after_starter

    matches = matches_after_starter(6000)
    world = world_of(replace(matches, match_id=matches.match_id - matches.match_id[0]))
    with Server(world, int(matches.start_time[-1]), time.time, per_minute=10**6) as server:
        yield server.url


@contextmanager
def reading_in(home: Path) -> Iterator[None]:
    """No command gets past the stand-in, and one that would serve until Ctrl-C only has its options read."""
    with (
        _stand_in_for_opendota() as url,
        patch.dict(os.environ, DOTA_DRAFT_HOME=str(home), OPENDOTA_URL=url, COLUMNS="110"),
        patch.object(api, "serve"),
        patch.object(api, "ui"),
        chdir(home),
    ):
        for name in ("OPENDOTA_API_KEY", "MLFLOW_TRACKING_URI", "DOTA_DRAFT_OPTUNA_STORAGE"):
            os.environ.pop(name, None)
        yield


def _command(line: str) -> None:
    program, *words = shlex.split(line, comments=True)
    assert program == "dota-draft", line
    try:
        run_verb(words)
    except SystemExit as ended:
        assert not ended.code, f"{line}\n{ended.code}"


def _printed_by(function: Callable[..., None], *arguments: object) -> str:
    with redirect_stdout(io.TextIOWrapper(written := io.BytesIO(), encoding="utf-8", write_through=True)):
        function(*arguments)
        return re.sub(r"[ \r]+\n", "\n", written.getvalue().decode()).strip("\n")


def followed(page: str, home: Path) -> str:
    """The page, with the output that its code gives now. Call it inside `reading_in`."""
    write_files(page, home)
    outputs, variables = [], {}

    def follow(block: re.Match[str]) -> str:
        language, text = block["language"], block["text"]
        if language == "sh":
            outputs.extend(_printed_by(_command, line) for line in text.splitlines())
        elif language == "python" and not _FILE.match(text):
            outputs.append(_printed_by(exec, compile(text, page, "exec"), variables))
        elif language == "text":
            paragraphs = outputs[-1].replace(f"{home}{os.sep}", "").split("\n\n")
            return "```text\n" + "\n\n".join(paragraphs[: text.count("\n\n") + 1]) + "\n```"
        return block[0]

    return _BLOCK.sub(follow, read(page))


def pictures(page: str, home: Path) -> dict[Path, Path]:
    """Where each figure was drawn, by the page's picture of it."""
    return {
        CHECKOUT / "docs" / picture: home / "reports" / study / "figures" / f"{figure}.png"
        for picture, study, figure in re.findall(r"(images/(\w+)-(\w+)\.png)", read(page))
        if study != "advisor"  # those are screenshots
    }


def wording(text: str) -> list[str]:
    """Its words, in order. Numbers, ids, plots and line breaks differ a little between machines."""
    return [word for word in re.findall(r"\w+", text) if not re.search(r"\d|^[a-f]{8}$", word)]
