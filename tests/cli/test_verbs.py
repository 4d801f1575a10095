import gc
import logging
import os
import signal
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path

import pytest
import torch
import typer

from dota_draft import api, cli
from dota_draft.advice_options import AdviceOptions
from dota_draft.errors import UserError

VERBS = typer.main.get_command(cli.app).commands
# A verb's words, and the function that must get them. Any other verb takes none, and calls the function of its name.
CALLS = {
    **{verb: ("x", verb) for verb in ("evaluate", "ablate", "sweep", "confirm", "delete", "counters", "export")},
    "ingest": ("x --name x", "ingest"),
    "snapshot": ("--name x", "snapshot"),
    "predict": ("x --model x", "predict"),
    "simulate": ("x", "simulate"),
    "rerun": ("x", "rerun"),
    "report": ("x", "load_study"),
    "import": ("x", "import_study"),
}


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_goes_through_a_documented_function(verb, dota_draft, monkeypatch):
    def reached(*_, **__):
        raise UserError("It reached the API.")

    words, function = CALLS.get(verb, ("", verb))
    monkeypatch.setattr(api, function, reached)
    monkeypatch.setenv("OPENDOTA_URL", "nowhere")  # a verb that went round the API would call no server
    with pytest.raises(UserError, match="reached the API"):
        dota_draft(verb, *words.split())
    assert f"### {function}\n" in (Path(__file__).parents[2] / "docs/reference/api.md").read_text(encoding="utf-8")


def test_advise_takes_every_option_of_the_advisor():
    names = [option.name for option in VERBS["advise"].params]
    assert names == [*(field.name for field in fields(AdviceOptions)), "details", "model", "as_json"]


def test_only_a_script_may_ask_for_no_picks(dota_draft):
    with pytest.raises(UserError, match="top=0 must be a whole number, at least 1"):
        dota_draft("advise", "--top", "0")
    advice = api.advise(top=0)
    assert advice.ranking and not advice.picks


def state_of_the_process():
    hooks = sys.excepthook, sys.unraisablehook, signal.getsignal(signal.SIGTERM), logging.getLogRecordFactory()
    return hooks, gc.get_threshold(), [*gc.callbacks], [*sys.path], dict(os.environ), torch.get_num_threads()


def test_a_verb_leaves_the_process_as_it_was_and_only_the_verb_sets_threads(dota_draft, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    seen = []
    monkeypatch.setattr("dota_draft.advisor.advising.saved_pool", lambda: seen.append(torch.get_num_threads()) or ())
    before = state_of_the_process()
    assert "Necrophos" in dota_draft("advise", "--enemy", "necro")
    with pytest.raises(UserError):
        dota_draft("counters", "nobody")
    assert state_of_the_process() == before
    assert api.advise(enemies="necro").picks and seen == [1, 2]


def test_the_advisors_verbs_from_python(home):
    assert [hero.name for hero in api.pool(["lina", 2])] == ["Axe", "Lina"]
    assert [hero.name for hero in api.pool("axe", remove=True)] == ["Lina"]
    path, notice = api.export("starter", home)
    assert api.pin() == (False, notice) and api.pin(path) == (True, notice)
    api.unpin()
    assert not api.pin()[0]
    advice = api.advise("cm", "necro", side="radiant", model=path)
    (boards := home / "boards.csv").write_text("radiant_team,dire_team\ncm,necro\n")
    scored = api.predict(boards, path)
    assert scored["p_radiant"][0] == pytest.approx(advice.win_probability, abs=1e-6)
    assert api.predict(scored.drop("p_radiant"), path).equals(scored)
    assert api.counters("necro", rank="legend").hero.name == "Necrophos"


@pytest.mark.parametrize("options", [{"matches": -1}, {"lag_hours": 1}, {"route": "post"}])
def test_collect_checks_its_options_before_any_call(options):
    with pytest.raises(UserError, match=next(iter(options))):
        api.collect(base_url="http://127.0.0.1:1", max_calls=0, **options)


def test_update_reads_dates_in_every_order_that_ingest_does(dota_draft, monkeypatch):
    def refuse(files, dates, **_):
        raise UserError(f"Given {dates}")

    monkeypatch.setattr(api, "update", refuse)
    with pytest.raises(UserError, match="Given year-first"):
        dota_draft("update", "new.csv", "--dates", "year-first")
