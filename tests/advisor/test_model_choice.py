import json
import subprocess
import sys

from small_models import FAR_FUTURE, OLD_PATCH, small_model

from dota_draft.advisor import Advisor
from dota_draft.advisor.choice import saying_if_changed
from dota_draft.tracking.paths import local_model


def finish_run(run_id, **card):
    small_model("linear", run_id=run_id, **card).save(local_model(run_id))


def chosen():
    return Advisor.load().source.run_id


def test_the_default_is_the_best_sound_model_on_the_latest_matches(capsys):
    assert chosen() == "starter"
    finish_run("a1", simulated=True, loss=0.1)
    finish_run("a2", mode="Ranked All Pick, Turbo", loss=0.2)
    finish_run("a3", worse_than_constant=["0v1"], loss=0.3)
    assert chosen() == "starter" and "only when named, as with --model a1" in capsys.readouterr().err
    for run_id, card in {
        "b1": {"start": None, "mode": "not recorded", "loss": 0.4, "snapshot_created": "2030-01-01"},
        "b2": {"start": OLD_PATCH, "loss": 0.5},
        "b3": {"loss": 0.69},
        "b4": {"loss": 0.68},
        "b5": {"loss": 0.68, "refit": True},
    }.items():
        finish_run(run_id, **card)
        assert chosen() == run_id
    finish_run("c1", loss=0.685, refit=True)
    local_model("c2").write_bytes(b"damaged")
    assert chosen() == "b5"


def test_an_experiment_never_displaces_a_refit_and_little_knowledge_displaces_nothing(capsys):
    def finish(run_id, advisor, **card):
        with saying_if_changed():
            finish_run(run_id, created=run_id, **card)
        assert chosen() == advisor
        assert (f"The advisor is now {run_id}" in capsys.readouterr().err) == (run_id == advisor)

    finish("a1", "a1", matches=40_000)
    finish("a2", "a1", matches=200, start=FAR_FUTURE + 5, refit=True)
    finish("a3", "a3", matches=47_000, refit=True)
    finish("a4", "a3", matches=40_000, loss=0.6)
    finish("a5", "a3", matches=900_000, start=FAR_FUTURE + 6)
    finish("a6", "a3", matches=200, start=FAR_FUTURE + 7, refit=True)
    finish("a7", "a7", matches=50_000, start=FAR_FUTURE + 8, refit=True)


def test_a_pin_holds_until_it_is_cleared(command):
    finish_run("aaaa")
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
    finish_run("aaaa")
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
    finish_run("a1")
    dota_draft("pin", "starter")
    assert chosen() == "starter" and (home / "data" / "advisor" / "pin.txt").read_text() == "starter\n"


def test_losing_the_last_model_says_that_the_starter_advises(capsys):
    finish_run("a1")
    with saying_if_changed():
        local_model("a1").unlink()
    assert "now the starter" in capsys.readouterr().err
