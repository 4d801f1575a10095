"""The MLflow UI as `dota-draft ui` serves it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

WITHOUT_EXEC = "import os; del os.execve, os.execv; from dota_draft.cli import main; main()"


@contextmanager
def serving(*words):
    command = [sys.executable, "-c", WITHOUT_EXEC, "ui", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ) as server:
        try:
            yield server, re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def test_ui_answers_once_it_says_so_and_leaves_nothing_running(demo):
    with serving() as (server, link), httpx.Client(base_url=link.partition("#")[0], trust_env=False) as client:
        assert client.get("/api/2.0/mlflow/runs/get", params={"run_id": demo}).json()["run"]["info"]["run_id"] == demo
        assert client.get("/api/2.0/mlflow/runs/get", headers={"Host": "elsewhere.example"}).status_code == 403
        assert not psutil.Process(server.pid).children()  # so a kill that cannot be caught stops it all
        server.terminate()
        assert server.wait(20) == 0
        with pytest.raises(httpx.TransportError):
            client.get("/health")
