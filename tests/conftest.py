import gc
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from sqlalchemy import Pool, event

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run in parallel, one a core
gc.set_threshold(200_000)  # or collections slow the imports of torch and MLflow


def pytest_configure(config):
    """Only the CPU repeats a run exactly, so tests and their subprocesses see a card only under `-m gpu`."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_finish():
    gc.freeze()  # pytest collects garbage several times as it ends, and would search every imported module


@event.listens_for(Pool, "connect")
def never_wait_for_the_disk(connection, _):
    """No test cuts the power, and a tiny run commits thirty times."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(scope="session", autouse=True)
def one_empty_database(tmp_path_factory):
    """MLflow's migrations fill the first new database, and later ones are its copies. Upgrades are always real."""
    from dota_draft.store import database

    empty, upgrade_schema = tmp_path_factory.mktemp("empty") / "mlflow.db", database.upgrade_schema

    def copy_or_upgrade(uri):
        file = database.sqlite_file(uri)
        if file.exists():
            upgrade_schema(uri)
        elif empty.exists():
            shutil.copyfile(empty, file)
        else:
            upgrade_schema(uri)
            shutil.copyfile(file, empty)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "upgrade_schema", copy_or_upgrade)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets an empty folder for its snapshots and runs."""
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tmp_path


@pytest.fixture(scope="module")
def few_heroes():
    """For a file whose runs need no particular heroes."""
    from small_roster import small_roster

    with small_roster():
        yield


@pytest.fixture
def real_data():
    """The folder of real match files, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no real match files")
    return folder


@pytest.fixture
def dota_draft(capsys):
    """Runs a command in this process. Returns its stdout, or raises the message that the user would get."""
    from dota_draft.cli import run_verb
    from dota_draft.errors import UserError

    def call(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            run_verb([str(word) for word in words])
        if ended.value.code:
            raise UserError(ended.value.code)
        call.output = capsys.readouterr()
        return call.output.out

    return call
