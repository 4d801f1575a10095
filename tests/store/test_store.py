"""A store that is deleted, replaced, read-only or of another MLflow release."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from cells import mlflow_runs

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.named_code import locate
from dota_draft.store import database
from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.store.database import schema_revisions
from dota_draft.store.library import MlflowException
from dota_draft.store.paths import sqlite_url

pytestmark = pytest.mark.usefixtures("few_heroes")
TINY = ["arch=linear", "epochs=1", "snapshot=simulated", "simulation.matches=1000"]


def revision_of(file):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def set_back(file, migrations=2):
    """Undoes MLflow's own latest migrations, and returns the revision that is left."""
    config = Config()
    config.set_main_option("script_location", str(files("mlflow.store.db_migrations")))
    config.set_main_option("sqlalchemy.url", sqlite_url(file).replace("%", "%%"))
    command.downgrade(config, f"-{migrations}")
    assert revision_of(file) != schema_revisions()[0]
    return revision_of(file)


def run_suggested(message, lead):
    """Pastes what follows `lead` into a shell."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(str(message).partition(lead)[2], shell=True, check=True, env=os.environ | {"PATH": path})


def test_a_deleted_store_is_forgotten_with_its_searches(home):
    search = {"name": "rates", "space": {"lr": {"low": 0.001, "high": 0.1}}}
    first, first_search = api.train(*TINY), api.sweep(search, *TINY, trials=1)
    shutil.rmtree(home / "mlruns")
    assert api.runs().is_empty()
    second, second_search = api.train(*TINY), api.sweep(search, *TINY, trials=1)
    assert second.id != first.id and second.model.card.run_id == second.id
    assert second_search.parent_id != first_search.parent_id and (home / "mlruns" / "optuna.db").exists()


@pytest.mark.parametrize("in_place", [True, False])
def test_a_store_that_is_replaced_by_another_homes_is_opened_anew(home, released, tmp_path_factory, in_place):
    other = shutil.move(home / "mlruns", tmp_path_factory.mktemp("other"))
    assert mlflow_runs(open_store()) == []
    if not in_place:
        shutil.rmtree(home / "mlruns")
    shutil.copytree(other, home / "mlruns", dirs_exist_ok=True)
    assert set(api.runs(status="finished")["id"]) == set(released["predictions"])
    assert len(api.load_study("rates").trials) == 3


def test_each_home_has_its_own_modules(tmp_path_factory, monkeypatch):
    for answer in (1, 2):
        monkeypatch.setenv("DOTA_DRAFT_HOME", str(folder := tmp_path_factory.mktemp("home")))
        (folder / "in_each_home.py").write_text("from beside_it import ANSWER")
        (folder / "beside_it.py").write_text(f"ANSWER = {answer}")
        assert locate("in_each_home.ANSWER") == answer


def test_the_homes_older_schema_is_backed_up_and_upgraded_or_else_left_alone(home, released, monkeypatch, capsys):
    file = home / "mlruns" / "mlflow.db"
    older = set_back(file)

    def cut_short(uri):
        with closing(sqlite3.connect(database.sqlite_file(uri))) as connection:
            connection.execute("DROP TABLE metrics")
        raise MlflowException("cut short")

    before = file.read_bytes()
    with monkeypatch.context() as failing, pytest.raises(UserError, match="cut short"):
        failing.setattr(database, "upgrade_schema", cut_short)
        api.runs()
    assert file.read_bytes() == before

    assert set(api.runs(status="finished")["id"]) == set(released["predictions"])
    assert revision_of(file) == schema_revisions()[0]
    assert revision_of(home / "mlruns" / f"mlflow.db.{older}.backup") == older
    assert f"mlflow.db.{older}.backup" in capsys.readouterr().err


def test_a_database_elsewhere_is_upgraded_only_by_the_printed_command(home, released, tmp_path_factory, monkeypatch):
    file = tmp_path_factory.mktemp("elsewhere") / "the team's.db"
    shutil.copyfile(home / "mlruns" / "mlflow.db", file)
    older = set_back(file)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_url(file))
    with pytest.raises(UserError, match="older schema") as refusal:
        api.runs()
    assert revision_of(file) == older
    run_suggested(refusal.value, "then run: ")
    assert set(api.runs(status="finished")["id"]) == set(released["predictions"])


def test_the_schemas_are_those_that_mlflows_migrations_make():
    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    assert schema_revisions()[0] == migrations.get_current_head()
    assert sorted(schema_revisions()) == sorted(each.revision for each in migrations.walk_revisions())


def test_a_newer_schema_asks_for_a_newer_mlflow(home, released):
    with closing(sqlite3.connect(home / "mlruns" / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    with pytest.raises(UserError, match=r"newer MLflow\. Run: pip install -U mlflow$"):
        api.runs()


READER = """
import json, os, sys
from dota_draft import api
from dota_draft.advisor import Advisor
from dota_draft.errors import UserError
from dota_draft.data.snapshot import snapshot_names
import polars as pl

run_id, output = sys.argv[1:]
assert not os.access(os.environ["DOTA_DRAFT_HOME"], os.W_OK)
refusals = []
for change in (lambda: api.train("arch=linear", "epochs=1"), lambda: api.delete(run_id)):
    try:
        change()
    except UserError as error:
        refusals.append(str(error))
assert api.evaluate(run_id, replay=True).replay
boards = pl.read_csv(os.path.join(os.environ["DOTA_DRAFT_HOME"], "boards.csv"))
print(json.dumps({
    "runs": api.runs(status="finished")["id"].to_list(),
    "studies": sorted(api.studies()["name"]),
    "snapshots": snapshot_names(),
    "predictions": api.load_run(run_id).predict(boards)["p_radiant"].to_list(),
    "advisor": Advisor.load().advise(enemies="necro").model.run_id,
    "effects": api.load_study("masks").effects["value"].to_list(),
    "trials": len(api.load_study("rates").trials),
    "exported": str(api.export_study("masks", output)),
    "refusals": refusals,
}))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_home_lists_loads_and_exports_though_moved_and_of_an_older_schema(home, released, tmp_path_factory):
    # Root writes anywhere, unless it gives up that capability.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if as_user and (not shutil.which("setpriv") or subprocess.run([*as_user, "true"], check=False).returncode):
        pytest.skip("root cannot give up its right to write here")
    run_id = next(run_id for run_id in released["predictions"] if run_id != released["pinned"])
    set_back(home / "mlruns" / "mlflow.db")
    (home / "mlruns" / "models" / f"{released['pinned']}.safetensors").unlink()  # the store has it
    output = tmp_path_factory.mktemp("output")
    subprocess.run(["chmod", "-R", "a-w", home], check=True)
    try:
        reader = subprocess.run(
            [*as_user, sys.executable, "-c", READER, run_id, output], capture_output=True, text=True
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", home], check=True)
    assert reader.returncode == 0, reader.stderr
    read = json.loads(reader.stdout)
    assert set(read["runs"]) == set(released["predictions"]) and set(read["snapshots"]) == set(released["snapshots"])
    assert (read["studies"], read["advisor"], read["trials"]) == (["masks", "rates"], released["pinned"], 3)
    assert read["predictions"] == pytest.approx(released["predictions"][run_id], abs=1e-5)
    assert len(read["refusals"]) == 2 and all("is read-only" in refusal for refusal in read["refusals"])
    # Today's code measures the models again. Partial boards have more views than the release's, and 5v5 has the same.
    assert read["effects"][1] == pytest.approx(released["effects"][1][2], abs=1e-6)
    for study in (api.import_study(read["exported"], "copy"), api.load_study("masks")):
        assert study.effects["value"].to_list() == pytest.approx(read["effects"], abs=1e-6)


def test_a_file_that_the_store_fails_to_send_is_not_taken_for_absent(home, released, monkeypatch):
    store, study, runs = open_store(), api.load_study("masks").parent_id, api.runs()["id"].to_list()
    store.write(study, "cut.json", b'{"half')
    assert [store.read_json(study, name) for name in ("cut.json", "absent.json", "no/such.json")] == [None] * 3
    read = Store.read

    @store_errors()
    def failing(store, run, artifact):
        if artifact == "study.json":
            raise MlflowException("503")
        return read(store, run, artifact)

    monkeypatch.setattr(Store, "read", failing)
    with pytest.raises(UserError, match="failed: 503"):
        api.delete("masks")  # which runs the other studies need cannot be known
    assert api.runs()["id"].to_list() == runs
