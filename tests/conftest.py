import gc
import os
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run in parallel, one a core
gc.set_threshold(200_000)  # or collections slow the imports of torch and MLflow


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets an empty folder for its snapshots and runs."""
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tmp_path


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
