"""Runs are read from MLflow's tables, in part where that will do, and always as its own client gives them."""

import math
import subprocess
import sys

import pytest
from released_homes import unpack_home

from dota_draft import api
from dota_draft.advisor import choice
from dota_draft.store import searching
from dota_draft.store.client import open_store
from dota_draft.store.searching import Search


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_tables_give_what_mlflows_client_gives(home, release):
    unpack_home(release, home)
    store = open_store()
    first, second, third, *_ = store.runs(kind="train")
    store.log(first.id, {"undefined": math.nan, "endless": math.inf})
    store.client.delete_run(second.id)
    store.end_run(third.id, "FAILED")
    for conditions in [
        {},
        {"deleted": True},
        {"status": "FAILED"},
        {"ids": [first.id, second.id]},
        {"tags": {"kind": ["train"], "key": [first.key, third.key, "absent"]}},
    ]:
        search = Search(store.experiment_id, **conditions)
        ours, its = searching.in_database(store._engine, search), searching.on_server(store.client, search)
        assert {run.id: run.record() for run in ours} == {run.id: run.record() for run in its} != {}
    assert store.experiment_tags() == store.client.get_experiment(store.experiment_id).tags


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_part_of_a_run_agrees_with_the_whole_though_its_release_lacked_the_setting(home, release):
    unpack_home(release, home)
    whole = open_store().runs()
    for name in ["key", "val/log_loss/5v5", *{name for run in whole for name in run.params}]:
        for run, part in zip(whole, open_store().runs(only=[name]), strict=True):
            for kind in ("params", "tags", "metrics"):
                assert getattr(part, kind) == {key: value for key, value in getattr(run, kind).items() if key == name}


def test_keys_find_their_newest_finished_runs(released):
    store = open_store()
    newest, newer, old, other, *_ = store.runs(kind="train")
    for run in (newest, newer):
        store.tag(run.id, {"key": old.key})
    store.end_run(newest.id, "FAILED")
    found = store.finished_by_key([old.key, other.key, *map(str, range(600))])
    assert {key: run.id for key, run in found.items()} == {old.key: newer.id, other.key: other.id}


def test_the_advisor_is_found_again_from_a_few_cards_until_the_models_change(released, home, monkeypatch):
    api.unpin()
    models, read, read_card = set((home / "mlruns" / "models").iterdir()), set(), choice.read_card
    advisor = choice._advisor_among({path: read_card(path) for path in models})
    assert choice.current_advisor() == advisor
    monkeypatch.setattr(choice, "read_card", lambda path: read.add(path) or read_card(path))
    assert choice.current_advisor() == advisor and read & models < models
    (home / "mlruns" / "shortlist.json").write_text("[")
    assert choice.current_advisor() == advisor and read >= models
    read.clear()
    min(models).touch()
    assert choice.current_advisor() == advisor and read >= models


VERBS = """
import contextlib, sys
from dota_draft.cli import run_verb
for words in sys.argv[1:]:
    with contextlib.redirect_stdout(sys.stderr):
        try:
            run_verb(words.split())
        except SystemExit as ended:
            assert not ended.code, ended.code
print(*sys.modules)
"""


def imported_by(*verbs):
    ended = subprocess.run([sys.executable, "-c", VERBS, *verbs], capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    return {"torch", "pytorch_lightning", "mlflow", "hydra", "optuna", "matplotlib"} & set(ended.stdout.split())


def test_commands_that_train_nothing_do_not_import_what_trains(released):
    open_store()  # which upgrades the database, if MLflow is newer than the release's
    listing = ["runs", "runs arch=set study=masks --sort lr", "studies", "snapshots", "pool"]
    assert not imported_by(*listing, "delete masks collected --dry-run")
    assert imported_by("delete masks --yes") == {"mlflow"}
