"""The project installed into a new environment and used from an unrelated folder, with the README's own commands."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
from opendota_server import START, Server, make_world
from pages import read, write_files

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.install
BRIEF = "epochs=2 diagnostics.min_games=2 diagnostics.min_candidates=5"
SHRINKING = {  # a later word overrides an earlier one
    "simulate": "--matches 5000",
    "collect": "--matches 3000 --traces 5",
    "update": "--matches 3000",
    "train": BRIEF,
    "ablate": f"{BRIEF} seeds=1",
    "sweep": f"{BRIEF} trials=2",
}
PAGES = {"serve": ("/", "/api/advice?enemy=1"), "ui": ("/",)}
BEYOND_THE_README = """
dota-draft update
dota-draft collect
dota-draft snapshot --name current
dota-draft train -m arch=set,linear mask=complete,uniform snapshot=current
dota-draft sweep schedule arch=set snapshot=current
dota-draft runs
dota-draft ui
"""
CORE = """
dota-draft ingest matches.jsonl --name mine
python -m dota_draft.train recipe=quick snapshot=mine
dota-draft ablate masking arch=linear snapshot=mine
dota-draft report masking
dota-draft advise --enemy necro
dota-draft serve
"""


def commands(text):
    lines = re.findall(r"^(?:dota-draft|python -m dota_draft\.train) .*", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


class User:
    def __init__(self, folder, requirement):
        self.bin, self.folder = folder / "venv" / "bin", folder / "work"
        self.folder.mkdir()
        ours = ("PYTHON", "DOTA_DRAFT", "MLFLOW_", "OPENDOTA_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.environment["OPENDOTA_URL"] = "http://127.0.0.1:1"  # never the real service
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        # torch first, as in `make setup`: left to choose, pip may fetch gigabytes for another release.
        for wanted in (f"torch=={version('torch').partition('+')[0]}", requirement):
            self.call(["pip", "install", "--quiet", "--no-compile", wanted])
        assert str(folder) in self.call(["python", "-c", "import dota_draft; print(dota_draft.__file__)"])

    def start(self, words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.bin / words[0], *words[1:]], cwd=self.folder, env=self.environment, **pipes)

    def call(self, words):
        output, errors = (process := self.start(words)).communicate()
        assert process.returncode == 0 and "Traceback" not in errors, f"{shlex.join(words)}\n{output}\n{errors}"
        return output

    def browse(self, words, pages):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with self.start([*words, "--port", str(port)]) as server:
            try:
                for _ in range(1000):
                    assert server.poll() is None, server.stderr.read()
                    with suppress(httpx.TransportError):
                        replies = [httpx.get(f"http://127.0.0.1:{port}{page}", trust_env=False) for page in pages]
                        break
                    time.sleep(0.2)
            finally:
                server.terminate()
        assert all(reply.is_success for reply in replies) and "<html" in replies[0].text.lower()

    def follow(self, listed):
        for words in listed:
            verb = words[1] if words[0] == "dota-draft" else "train"
            if verb in PAGES:
                self.browse(words, PAGES[verb])
            elif verb == "advise":
                assert json.loads(self.call([*words, "--json"]))["picks"]
            else:
                assert self.call([*words, *SHRINKING.get(verb, "").split()])
        assert list(self.folder.glob("reports/*/*.html"))


@pytest.fixture
def world():
    return make_world(7000, hours=60)


def test_a_wheel_runs_the_readme(tmp_path, world):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)  # by way of the sdist
    user = User(tmp_path, str(next(tmp_path.glob("*.whl"))))
    readme = commands(read("README.md"))
    assert {words[1] for words in readme} >= {"ingest", "train", "ablate", "report", "advise", "serve"}
    write_files("docs/tutorial.md", user.folder)  # whose study the README shows
    with Server(world, START + 59 * 3600, time.time, per_minute=10**9, per_day=10**9) as server:
        user.environment["OPENDOTA_URL"] = server.url
        user.follow([*commands(read("docs/tutorial.md"))[:2], *readme, *commands(BEYOND_THE_README)])


def test_an_install_from_git_runs_the_main_commands(tmp_path, world):
    user = User(tmp_path, f"git+{ROOT.as_uri()}")  # the last commit
    world.write_ndjson(user.folder / "matches.jsonl")
    user.follow(commands(CORE))
