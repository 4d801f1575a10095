"""An exported study, trained again in another home."""

import gzip
import json

import numpy as np
import pytest

from dota_draft import api
from dota_draft.data.columns import Column
from dota_draft.data.snapshot import open_snapshot, snapshots_folder, write_snapshot
from dota_draft.errors import UserError
from dota_draft.studies.report import page

pytestmark = pytest.mark.usefixtures("few_heroes")
TINY = ["simulation.matches=600", "arch=linear", "epochs=1"]


@pytest.fixture(scope="module")
def files(tmp_path_factory, few_heroes):
    """The contents of two exported studies, by their names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOTA_DRAFT_HOME", str(folder := tmp_path_factory.mktemp("sender")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        api.ablate({"name": "rates", "seeds": 2, "grid": {"lr": [0.02, 0.1]}}, *TINY, "train_where='match_id > 100'")
        api.sweep({"name": "tuning", "space": {"lr": {"low": 0.01, "high": 0.1}}, "trials": 2}, *TINY)
        return {name: gzip.decompress(api.export_study(name, folder).read_bytes()) for name in ("rates", "tuning")}


@pytest.fixture
def receive(files, home):
    def import_changed(name, change=lambda file: None):
        change(file := json.loads(files[name]))
        (home / "sent.gz").write_bytes(gzip.compress(json.dumps(file).encode()))
        return api.import_study(home / "sent.gz")

    return import_changed


def with_params(**params):
    return lambda file: [run["params"].update(params) for run in file["runs"].values()]


def test_a_rerun_says_how_far_its_numbers_differ_and_why(receive, dota_draft, monkeypatch):
    def made_elsewhere(file):
        for run in file["runs"].values():
            assert run["tags"]["version.numpy"] == np.__version__
            run["tags"]["version.numpy"] = "1.0"
            (worth,) = [tag for tag, text in run["tags"].items() if text.endswith(" val/worth.json")]
            run["tags"][worth.rpartition(".")[0] + ".older"] = run["tags"].pop(worth)
        losses = run["records"]["val/losses.json"]
        losses["block_sums"]["5v5"][0] += 0.002 * sum(losses["block_sizes"])

    monkeypatch.setattr(page, "sections_of", lambda study: [])
    receive("rates", made_elsewhere)
    told = json.loads(dota_draft("rerun", "rates", "--json"))
    assert sorted(row["largest"] for row in told["differences"]) == pytest.approx([0, 0, 0, 0.002])
    findings = " ".join(told["findings"])
    assert "at 5v5, a run differs from the sender's by at most 0.002 nats" in findings
    assert f"These differ: numpy 1.0 there, {np.__version__} here." in findings
    assert "2 verdicts that both have" in findings
    assert "measuring code differs" in findings and "training code" not in findings  # though only for one measure
    assert [arm.levels for arm in api.load_study("rates-rerun").arms.values()] == [{"lr": "0.02"}, {"lr": "0.1"}]


def test_a_search_is_rerun_on_the_same_matches_under_another_name(receive):
    def as_real(file):
        for run in file["runs"].values():
            run["tags"]["simulated"], run["params"]["snapshot"] = "false", "theirs"

    receive("tuning", as_real)
    with pytest.raises(UserError, match="No snapshot here holds the matches of simulated-matches600"):
        api.rerun("tuning")
    made = snapshots_folder() / api.train(*TINY).params["snapshot"]
    made.rename(made.with_name("older"))
    write_snapshot("mine", open_snapshot("older").matches, "Ranked All Pick", {})  # as when a column is added
    done = api.rerun("tuning")
    assert len(done.differences) == 2 and done.findings[0] == "Every number that both studies have is the same."
    assert "of mine" in done.study.source


def test_a_rerun_finds_the_senders_columns_or_says_which_differ(home, monkeypatch):
    matches = open_snapshot(api.train(*TINY).params["snapshot"]).matches
    rows = np.arange(len(matches))

    def add_snapshot(name, regions, pings):
        columns = {"region": Column.category(rows % regions), "ping": Column.number(rows % pings)}
        write_snapshot(name, matches.with_columns(**columns, unread=Column.number(rows % pings)), "Ranked All Pick", {})

    add_snapshot("sent", 2, 5)
    study = {"name": "regions", "seeds": 1, "grid": {"lr": [0.02, 0.1]}}
    api.ablate(study, *TINY[1:], "snapshot=sent", "inputs=[region]", "train_where='ping > 0'")
    file = api.export_study("regions", home)
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(home / "receiver"))
    api.import_study(file)

    add_snapshot("other", 3, 4)
    findings = " ".join(api.rerun("regions").findings)
    assert "other values here than in the sender's snapshot: ping and region." in findings
    assert "measuring code" not in findings
    assert "verdict" not in findings  # one seed gives none

    add_snapshot("same", 2, 5)
    add_snapshot("newest", 4, 3)
    findings = api.rerun("regions").findings
    assert findings == [
        "Every number that both studies have is the same.",
        "The libraries and the device are the same.",
    ]

    older = json.loads(gzip.decompress(file.read_bytes()))
    for run in older["runs"].values():
        del run["tags"]["column.region"], run["tags"]["column.ping"]
    file.write_bytes(gzip.compress(json.dumps(older).encode()))
    api.import_study(file, "older")
    assert "so they may differ: ping and region." in " ".join(api.rerun("older").findings)


def test_other_code_in_a_later_arm_is_refused_before_matches_are_asked_for(receive):
    def change(file):
        for run in file["runs"].values():
            run["tags"]["snapshot_hash"], run["params"]["snapshot"] = "0" * 64, "theirs"
            if run["params"]["lr"] == "0.1":
                run["params"]["arch"] = "mine"

    with pytest.raises(UserError, match="arch=mine is not part of the shipped code"):
        api.rerun(receive("rates", change).parent_id)


def test_a_study_that_names_other_code_is_not_rerun(receive, home):
    (home / "named.py").write_text("open(__file__ + '.ran', 'w')")

    def with_word(word):
        return lambda file: file["record"]["overrides"].append(word)

    for name, change in (
        ("rates", with_params(**{"arch._target_": "named.Net"})),
        ("rates", with_params(**{"optimizer._target_": "torch.load"})),
        ("rates", with_params(**{"callbacks.mine._target_": "named.Callback"})),
        ("rates", with_params(arch="../../mine")),
        ("rates", with_params(**{"arch.l2": "{'_target_': 'named.Net'}"})),
        ("rates", with_params(decay="${oc.env:HOME}")),
        ("rates", with_params(init_from="model.safetensors")),
        ("tuning", with_word("+hydra.searchpath=[pkg://named]")),
        ("tuning", lambda file: file["record"]["definition"].update(objective="named.measure")),
    ):
        with pytest.raises(UserError, match="Cannot rerun this study"):
            api.rerun(receive(name, change).parent_id)
    assert not (home / "named.py.ran").exists() and not len(api.runs())
