import json
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import asdict, replace
from itertools import count

import pytest
from small_models import FAR_FUTURE, small_model
from starter_world import STARTER, matches_after_starter

from dota_draft.advisor import Advisor
from dota_draft.advisor.choice import saying_if_changed
from dota_draft.advisor.preferences import store_verdict
from dota_draft.data.selection import Selection
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK, DraftFormat
from dota_draft.evaluation.overlap import ancestor_of
from dota_draft.models.card import Card
from dota_draft.store.paths import local_model

DAY, CLOCK = 86_400, count()
UPDATE = STARTER.card.config | {"choices": {"recipe": "update"}}


def chosen():
    return Advisor.load().source.run_id


def store(name="new", matches=8000, days_later=0, truth=1.0):
    """The starter's effects are scaled by `truth` in these matches."""
    made, seconds = matches_after_starter(matches, seed=abs(days_later), kept=truth), days_later * DAY
    made = replace(made, start_time=made.start_time + seconds, match_id=made.match_id + 18 * seconds)
    write_snapshot(name, made, RANKED_ALL_PICK, {})


def finish_run(run_id, snapshot="new", belief=1.0, loss=0.68, refit=False, **changes):
    """The starter with its effects scaled by `belief`, as if it had been trained on the snapshot."""
    network, trained_on = deepcopy(STARTER.network), open_snapshot(snapshot)
    network.taught_strength *= belief
    network.taught_pairs *= belief
    card = replace(
        STARTER.card,
        run_id=run_id,
        created=f"{next(CLOCK):06}",
        val_log_loss={"scored": loss},
        snapshot_last_start=trained_on.manifest.last_start,
        lineage=[ancestor_of(trained_on, Selection(refit=refit))],
    )
    replace(STARTER, network=network, card=replace(card, **changes)).save(local_model(run_id))


def finish_refit(run_id, **settings):
    finish_run(f"twin-of-{run_id}", **settings)
    finish_run(run_id, refit=True, **settings)


def test_losses_on_other_views_are_compared_only_on_the_complete_board():
    old = replace(STARTER.card, val_log_loss={"scored": 0.680, "5v5": 0.670}, rotated_views=False)
    new = replace(old, val_log_loss={"scored": 0.681, "5v5": 0.669}, rotated_views=True)
    assert new.has_lower_loss(old) and not new.has_lower_loss(replace(old, rotated_views=True))


def make_an_advisor(run_id):
    store()
    finish_refit(run_id)


@pytest.mark.parametrize(
    ("truth", "belief", "finish", "advises"),
    [
        (3, 3, finish_run, True),
        (1, 1.05, finish_run, False),
        (-3, -3, finish_run, False),
        (1, 1.05, finish_refit, True),
        (1, 4, finish_refit, False),
    ],
)
def test_held_out_matches_decide_between_a_model_and_the_starter(home, truth, belief, finish, advises):
    store(truth=truth)
    finish("a1", belief=belief)
    assert chosen() == ("a1" if advises else "starter")
    shutil.rmtree(home / "data" / "snapshots")
    assert chosen() == ("a1" if advises else "starter")


@pytest.mark.parametrize("lack", ["unseen matches", "enough matches", "its twin", "its snapshot"])
def test_a_refit_does_not_take_over_without_evidence(home, lack, capsys):
    made = matches_after_starter(2000 if lack == "enough matches" else 6000)
    if lack == "unseen matches":  # all but the test split began before the starter's last match
        seconds = made.start_time[5400] - STARTER.card.own.last_start
        made = replace(made, start_time=made.start_time - seconds, match_id=made.match_id - 18 * seconds)
    write_snapshot("new", made, RANKED_ALL_PICK, {})
    finish_refit("a1")
    if lack == "its twin":
        local_model("twin-of-a1").unlink()
    if lack == "its snapshot":
        shutil.rmtree(home / "data" / "snapshots")
    assert chosen() == "starter" and "To use one anyway: dota-draft pin" in capsys.readouterr().err


@pytest.mark.parametrize(
    "fault", [{"draft_format": DraftFormat(assumed=True)}, {"worse_than_constant": ["0v1"]}, {"matches": 4800}]
)
def test_an_unsound_or_small_refit_does_not_take_over(fault):
    store()
    finish_refit("a1", **fault)
    local_model("a2").write_bytes(b"damaged")
    assert chosen() == "starter"


def test_each_change_of_advisor_is_said_and_only_a_later_or_better_refit_replaces_a_refit(capsys):
    def finishing(finish, run_id, **settings):
        with saying_if_changed():
            finish(run_id, **settings)
        assert (f"The advisor is now {run_id}" in capsys.readouterr().err) == (chosen() == run_id)
        return chosen()

    store("new", days_later=4), store("older"), store("later", days_later=8), store("unlike", days_later=12, truth=3)
    assert finishing(finish_refit, "a1") == "a1"
    assert finishing(finish_refit, "a2", loss=0.685) == "a1"
    assert finishing(finish_refit, "a3", loss=0.675) == "a3"
    assert finishing(finish_refit, "a4", snapshot="older", loss=0.61) == "a3"
    assert finishing(finish_run, "a5", snapshot="unlike", belief=3, loss=0.62) == "a3"
    assert finishing(finish_refit, "a6", snapshot="later", loss=0.63) == "a6"


def test_a_further_seed_does_not_dethrone_a_proven_advisor():
    store(truth=3)
    finish_run("proven", belief=3, loss=0.68)
    finish_run("level", belief=1, loss=0.6799)
    assert chosen() == "proven"


@pytest.mark.parametrize("ids", [True, False])
def test_a_date_in_the_future_does_not_lock_the_advisor(ids):
    made = matches_after_starter(6000)
    made.start_time[-1] = FAR_FUTURE
    made = replace(made, match_id=made.match_id * ids, start_time=made.start_time + 3 * DAY)
    write_snapshot("misdated", made, RANKED_ALL_PICK, {})
    finish_refit("a1", snapshot="misdated")
    assert chosen() == "a1"
    store("later", days_later=8)
    finish_refit("a2", snapshot="later", loss=0.67)
    assert chosen() == "a2"


def test_an_update_advises_only_with_a_recorded_pass_or_from_the_release_that_recorded_none():
    store()
    finish_refit("a1", config=UPDATE)
    assert chosen() == "starter"
    store_verdict("a1", "passed")
    assert chosen() == "a1"
    released = asdict(replace(STARTER.card, config=UPDATE))
    del released["passed_update"]
    finish_run("a2", refit=True, config=UPDATE, passed_update=Card.from_dict(released).passed_update)
    assert chosen() == "a2"


def test_an_update_of_an_older_pinned_model_does_not_displace_a_newer_advisor():
    make_an_advisor("a1")
    store("old", days_later=-2000)
    finish_refit("a2", snapshot="old", config=UPDATE)
    store_verdict("a2", "passed")
    assert chosen() == "a1"


def test_a_pin_holds_until_it_is_cleared(command):
    make_an_advisor("aaaa")
    small_model("linear", run_id="bbbb", simulated=True).save(local_model("bbbb"))
    assert "SIMULATED" in command("pin", "bb")
    assert (chosen(), Advisor.load("aa").source.run_id) == ("bbbb", "aaaa")
    command("pin", "cccc", fails=True)
    assert (shown := command("pin")).startswith("Pinned:\nModel bbbb") and "dota-draft pin --clear" in shown
    local_model("bbbb").unlink()
    assert "dota-draft pin --clear" in command("advise", fails=True)
    assert "The advisor is:\nModel aaaa" in command("pin", "--clear")
    assert chosen() == "aaaa"


def test_an_export_advises_elsewhere_without_the_training_stack(command, home, monkeypatch):
    make_an_advisor("aaaa")
    expected = json.loads(command("advise", "--json"))["picks"]
    (friend := home / "friend").mkdir()
    assert "To advise with it: dota-draft pin " in command("export", "aa", "--output", friend)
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
    make_an_advisor("a1")
    dota_draft("pin", "starter")
    assert chosen() == "starter" and (home / "data" / "advisor" / "pin.txt").read_text() == "starter\n"


def test_losing_the_last_model_says_that_the_starter_advises(capsys):
    make_an_advisor("a1")
    with saying_if_changed():
        local_model("a1").unlink()
    assert "now the starter" in capsys.readouterr().err
