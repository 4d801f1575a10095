"""What the entry point does to its process. Each test has a process of its own, which imports no torch."""

import os
import subprocess
import sys

GARBAGE = """
import gc, weakref
import numpy, sqlalchemy

class Circle:
    def __init__(self):
        self.itself = self

gc.collect()
imported = sqlalchemy.Column.__init__
garbage = weakref.ref(Circle())
gc.collect()
print(any(thing is imported for thing in gc.get_objects()), garbage())
"""
PASSWORD = """
import logging
uri = "postgresql://me:" + "s3cret@db/runs"
logging.getLogger("library").error("Cannot reach %s", uri, exc_info=ValueError(uri))
raise ValueError(uri)
"""
FINALISER = """
import time

class Unlucky:
    def __del__(self):
        raise KeyboardInterrupt

Unlucky()
for _ in range(500):
    time.sleep(0.01)
"""
AS_A_VERB = """
import sys
from dota_draft import api, cli
api.studies = lambda code=sys.argv.pop(): exec(code, {}) or sys.exit()
cli.main(["studies"])
"""


def as_a_verb(code, **variables):
    command = [sys.executable, "-c", AS_A_VERB, code]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)


def test_a_command_collects_its_own_garbage_without_searching_what_it_imported():
    assert as_a_verb(GARBAGE).stdout.split() == ["False", "None"]


def test_no_log_or_traceback_shows_a_password():
    said = as_a_verb(PASSWORD).stderr
    assert said.count("postgresql://***@db/runs") == 3 and "me:s3cret" not in said


def test_an_interrupt_that_lands_in_a_finaliser_still_ends_the_command():
    ended = as_a_verb(FINALISER)
    assert ended.returncode == 130 and "Interrupted" in ended.stderr


def test_a_log_file_in_a_legacy_code_page_takes_any_text():
    ended = as_a_verb(r"import sys; print('\u2605'); print('\u2605', file=sys.stderr)", PYTHONIOENCODING="cp1252")
    assert ended.stdout == ended.stderr == "★\n"


def test_nothing_heavy_is_imported_before_a_verb_runs():
    imported = set(as_a_verb("import sys; print(*sys.modules)").stdout.split())
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "polars", "mlflow", "hydra", "fastapi", "httpx"}
