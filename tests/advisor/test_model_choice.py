import json
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import pytest
from small_models import FAR_FUTURE, OLD_PATCH, small_model
from starter_world import STARTER, matches_after_starter

from dota_draft.advisor import Advisor
from dota_draft.advisor.choice import saying_if_changed
from dota_draft.data.selection import Selection
from dota_draft.data.snapshot import RANKED_ALL_PICK, open_snapshot, write_snapshot
from dota_draft.evaluation.overlap import ancestor_of
from dota_draft.store.paths import local_model


def finish_run(run_id, **card):
    small_model("linear", run_id=run_id, **card).save(local_model(run_id))


def chosen():
    return Advisor.load().source.run_id


def finish_refit(run_id, **card):
    finish_run(run_id, **{"refit": True, "matches": 50_000} | card)


def test_only_a_sound_refit_of_enough_recent_matches_displaces_the_starter_untested(capsys):
    finish_refit("a1", simulated=True, loss=0.1)
    finish_refit("a2", mode="Ranked All Pick, Turbo")
    finish_refit("a3", worse_than_constant=["0v1"])
    finish_refit("a4", start=None, matches=400_000)
    finish_refit("a5", start=OLD_PATCH, matches=400_000)
    finish_refit("a6", matches=4800)
    finish_run("a7", matches=400_000)
    assert chosen() == "starter" and "To use one anyway: dota-draft pin a1" in capsys.readouterr().err
    finish_refit("b1", mode="not recorded")
    finish_refit("b2", loss=0.685)
    local_model("b3").write_bytes(b"damaged")
    assert chosen() == "b1"


def test_an_experiment_never_displaces_a_refit_and_little_knowledge_displaces_nothing(capsys):
    def finish(run_id, advisor, **card):
        with saying_if_changed():
            finish_refit(run_id, created=run_id, **card)
        assert chosen() == advisor
        assert (f"The advisor is now {run_id}" in capsys.readouterr().err) == (run_id == advisor)

    finish("a1", "a1")
    finish("a2", "a2", loss=0.67)
    finish("a3", "a2", refit=False, matches=900_000, start=FAR_FUTURE + 6)
    finish("a4", "a2", matches=200, start=FAR_FUTURE + 7)
    finish("a5", "a5", start=FAR_FUTURE + 8)


def test_a_date_in_the_future_does_not_make_old_matches_the_newest():
    of_2019 = replace(STARTER.card.own, snapshot_hash="2019", match_ids=[5_071_000_000, 5_090_000_000])
    finish_refit("a1", lineage=[replace(of_2019, start_times=[1_571_000_000, FAR_FUTURE])])
    assert chosen() == "starter"


@pytest.mark.parametrize(
    ("truth", "belief", "refit", "advises"),
    [(3, 3, False, True), (1, 1.05, False, False), (-3, -3, False, False), (1, 1.05, True, True), (1, 4, True, False)],
)
def test_held_out_matches_decide_between_a_run_and_the_starter(home, truth, belief, refit, advises):
    """The starter's effects are scaled by `truth` in the matches, and by `belief` in the run's model."""
    manifest = write_snapshot("new", matches_after_starter(8000, kept=truth), RANKED_ALL_PICK, {})
    network = deepcopy(STARTER.network)
    network.taught_strength *= belief
    for run_id in ["judged", "refit"][: 1 + refit]:
        own = ancestor_of(open_snapshot("new"), Selection(refit=run_id == "refit"))
        card = replace(STARTER.card, run_id=run_id, lineage=[own], snapshot_last_start=manifest.last_start)
        replace(STARTER, network=network, card=card).save(local_model(run_id))
    assert chosen() == (run_id if advises else "starter")
    shutil.rmtree(home / "data" / "snapshots")
    assert chosen() == (run_id if advises else "starter")


def test_a_pin_holds_until_it_is_cleared(command):
    finish_refit("aaaa")
    finish_run("bbbb", simulated=True)
    assert "SIMULATED" in command("pin", "bb")
    assert (chosen(), Advisor.load("aa").source.run_id) == ("bbbb", "aaaa")
    command("pin", "cccc", fails=True)
    assert command("pin").startswith("Pinned:\nModel bbbb")
    local_model("bbbb").unlink()
    assert "dota-draft pin --clear" in command("advise", fails=True)
    command("pin", "--clear")
    assert chosen() == "aaaa"


def test_an_export_advises_elsewhere_without_the_training_stack(command, home, monkeypatch):
    finish_refit("aaaa")
    expected = json.loads(command("advise", "--json"))["picks"]
    (friend := home / "friend").mkdir()
    command("export", "aa", "--output", friend)
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(friend))
    arguments = [
        "-X",
        "importtime",
        "-m",
        "dota_draft.cli",
        "advise",
        "--json",
        "--model",
        "dota-draft-aaaa.safetensors",
    ]
    done = subprocess.run([sys.executable, *arguments], cwd=friend, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["picks"] == expected
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert imported & {"torch", "pytorch_lightning", "mlflow", "polars", "scipy", "fastapi"} == {"torch"}


def test_export_overwrites_nothing(command, model_file, home):
    (home / "mine").write_text("notes")
    assert "already exists" in command("export", model_file, "-o", home / "mine", fails=True)
    assert (home / "mine").read_text() == "notes"


def test_a_damaged_model_gets_a_plain_message(command, model_file, home):
    whole = model_file.read_bytes()
    for contents in (b"", whole[:-100], whole[:-1] + bytes([whole[-1] ^ 1])):
        (home / "bad").write_bytes(contents)
        for verb in (["advise", "--model"], ["serve", "--model"], ["export"], ["pin"]):
            assert "is damaged or is not a model" in command(*verb, home / "bad", fails=True)


def test_a_pin_on_the_starter_holds_no_path_of_this_installation(home, dota_draft):
    finish_refit("a1")
    dota_draft("pin", "starter")
    assert chosen() == "starter" and (home / "data" / "advisor" / "pin.txt").read_text() == "starter\n"


def test_losing_the_last_model_says_that_the_starter_advises(capsys):
    finish_refit("a1")
    with saying_if_changed():
        local_model("a1").unlink()
    assert "now the starter" in capsys.readouterr().err
