"""The commands of the manual's page on clusters, which the tests run as they are written there."""

import re
from pathlib import Path

PASSWORD = "s3cret-of-the-tests"
PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "use-a-cluster.md"


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    script = "".join(blocks).replace("\\\n", "").replace("USER:PASSWORD", f"dota:{PASSWORD}")
    return [line.strip() for line in script.splitlines()]


def documented(pattern):
    """The one command that matches."""
    (command,) = {command for command in commands() if re.search(pattern, command)}
    return command


def exported(variable):
    return documented(f"^export {variable}=").partition("=")[2]
