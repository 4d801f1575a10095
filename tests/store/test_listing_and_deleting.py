import json

import pytest
import typer

from dota_draft import api, cli
from dota_draft.errors import UserError
from dota_draft.studies.report.files import replace_report

BRIEF = ["snapshot=collected", "epochs=1", "diagnostics.min_games=2"]


def test_runs_are_filtered_and_sorted_and_the_advisor_is_marked(released, dota_draft):
    listed = json.loads(dota_draft("runs", "--json"))
    assert {run["id"] for run in listed} == set(released["predictions"])
    assert [run["id"] for run in listed if run["advisor"]] == [released["pinned"]]
    assert [run["started"] for run in listed] == sorted((run["started"] for run in listed), reverse=True)
    assert f"{released['pinned'][:8]} ★" in dota_draft("runs", "arch=set,hybrid")
    assert api.runs(study="rates", sort="lr")["lr"].to_list() == sorted(lr for _, lr, _ in released["trials"])
    losses = api.runs(arch="linear", snapshot="collected", sort="3v2", reverse=True)["3v2"].to_list()
    assert len(losses) > 3 and losses == sorted(losses, reverse=True)
    assert [len(api.runs(f"optimizer.betas={pairs}")) for pairs in ("[0,1],[0.9,0.999]", "[0,1]")] == [len(listed), 0]
    assert len(api.runs(study="masks")) == 4 and not len(api.runs(status="failed"))
    for words, message in ((["arhc=set"], "Did you mean 'arch'"), (["--sort", "luck"], "No run has 'luck'")):
        with pytest.raises(UserError, match=message):
            dota_draft("runs", *words)
    studies = json.loads(dota_draft("studies", "--json"))
    assert [(each["name"], each["kind"], each["runs"]) for each in studies] == [
        ("rates", "search", 3),
        ("masks", "ablation", 4),
    ]


def test_an_empty_home_is_named_and_left_empty(home, dota_draft):
    assert str(home) in dota_draft("runs") and str(home) in dota_draft("studies")
    assert json.loads(dota_draft("runs", "--json")) == []
    with pytest.raises(UserError, match="not a run, study or snapshot"):
        dota_draft("delete", "..", "--yes")
    assert not list(home.iterdir())


def test_the_command_has_a_version_completion_and_json_wherever_it_prints_a_result(dota_draft):
    assert dota_draft("--version").startswith("dota-draft 0.")
    assert "--install-completion" in dota_draft("--help")
    verbs = typer.main.get_command(cli.app).commands
    without = {name for name, verb in verbs.items() if not any("--json" in option.opts for option in verb.params)}
    assert without == {"serve", "ui", "train"}  # train reads its own flags


def test_deleting_shows_what_depends_on_a_thing_and_asks(released, home, dota_draft):
    pinned, twin = released["pinned"], api.load_run(api.runs(refit="True")["id"][0]).tags["refit_of"]
    cell = api.runs(study="masks")["id"][0]
    shown = dota_draft("delete", pinned[:8], twin[:8], cell[:8], "collected", "--dry-run")
    for words in ("is the pinned model", "was built on by", "is in the study", "only its stored records"):
        assert words in shown
    with pytest.raises(UserError, match="Nothing was deleted"):
        dota_draft("delete", pinned)
    assert len(api.runs()) == len(released["predictions"]) and (home / "data/snapshots/collected").exists()

    assert json.loads(dota_draft("delete", pinned, "collected", "--yes", "--json"))["deleted"]
    assert "The advisor is now" in dota_draft.output.err and not json.loads(dota_draft("pin", "--json"))["pinned"]
    assert pinned not in api.runs()["id"] and not [path for path in home.rglob("*.*") if pinned in str(path)]
    assert not list(home.glob("data/snapshots/*collected*")) and len(api.load_study("masks").effects)


def test_a_study_takes_only_what_nothing_else_needs(released, home, dota_draft):
    study, before = api.load_study("masks").parent_id, set(api.runs()["id"])
    cells = set(api.runs(study="masks").filter(study="masks")["id"])  # a fourth was made by `train`
    dota_draft("pin", kept := min(cells))
    folder = home / "reports" / "masks"
    replace_report(folder, {"report.html": study.encode(), "figures/ladder.svg": b""})
    (folder / "figures" / "mine.svg").write_text("")
    plan = api.delete("masks")
    assert set(api.runs()["id"]) == before - cells | {kept} and f"{kept[:8]}: it is the pinned model" in plan.stays
    assert "was made by another command" in " ".join(plan.stays) and api.studies()["name"].to_list() == ["rates"]
    assert (folder / "figures" / "mine.svg").exists() and not (folder / "report.html").exists()


def test_a_teacher_goes_with_the_last_run_that_shares_it(released, home):
    first, second = (api.train("arch=linear", "target=teacher", *BRIEF, seed=seed) for seed in (0, 1))
    teacher = home / "mlruns" / "targets" / f"{first.tags['target_key']}.safetensors"
    assert not api.delete(first).teachers and teacher.exists()
    assert api.delete(second).teachers and not teacher.exists()


def test_a_name_that_fits_two_things_deletes_neither(released, home):
    (home / "data/snapshots/collected").rename(home / "data/snapshots/masks")
    with pytest.raises(UserError, match=r"study:\w{8} and snapshot:masks"):
        api.delete("masks")
    assert api.delete("snapshot:masks").snapshots == ["masks"] and "masks" in api.studies()["name"]
