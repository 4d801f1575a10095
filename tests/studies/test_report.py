import base64
import csv
import hashlib
import json
import re
import shlex
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from nbclient import NotebookClient
from typer.testing import CliRunner

from dota_draft import api
from dota_draft.cli import app
from dota_draft.errors import UserError
from dota_draft.studies import figures
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.loading import load_study
from dota_draft.studies.report import page as report_page
from dota_draft.studies.report.contents import summary_of
from dota_draft.studies.report.page import sections_of

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def tags_in(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def embedded_images(page):
    sources = [attributes["src"] for tag, attributes in tags_in(page) if tag == "img"]
    return {base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True) for source in sources}


def test_frames_agree_with_each_runs_own_metrics(demo, store):
    study = load_study(demo)
    logged = {(arm, seed): run.run.metrics for arm, runs in study.runs.items() for seed, run in runs.items()}
    names = {name: f"val/log_loss/{name}" for name in ("scored", "uniform", "trace", "1v1", "5v5", "constant")}
    names["enemy_gain"] = "advice/val/enemy/top5_gain"
    for measure, name in names.items():
        values = {
            (arm, seed): v for arm, seed, v in study.scores.filter(measure=measure)["arm", "seed", "value"].rows()
        }
        assert values == pytest.approx({run: metrics[name] for run, metrics in logged.items()}, abs=1e-9)
    pair = study.effects.filter(contrast="set uniform − set complete", measure="5v5").row(0, named=True)
    by_seed = [logged["set uniform", s][names["5v5"]] - logged["set complete", s][names["5v5"]] for s in (0, 1)]
    assert pair["by_seed"] == pytest.approx(by_seed)
    assert pair["high"] - pair["value"] == pytest.approx(np.hypot(pair["seed_margin"], pair["match_margin"]))

    del study.runs["set uniform"][1]  # with one seed, the match margin is the run's own jackknife interval
    own = logged["set uniform", 0][f"{names['enemy_gain']}_high"] - logged["set uniform", 0][names["enemy_gain"]]
    assert study.effect({"set uniform": 1}, "enemy_gain").match_margin == pytest.approx(own, abs=1e-4)


def test_runs_scored_on_different_matches_are_not_paired(demo):
    study = load_study(demo)
    run = study.runs["set uniform"][0]
    run.eval_sets = [replace(run.eval_sets[0], snapshot_hash="another")]
    with pytest.raises(UserError, match="different matches"):
        study.effect({"set uniform": 1, "set complete": -1}, "5v5")


def test_a_rising_curve_is_flagged(demo, monkeypatch):
    study = load_study(demo)
    overfit = {run.id for run in study.runs_of("set complete")}

    def curve(run_id, metric):
        losses = [0.69, 0.67, 0.68] if run_id in overfit else [0.69, 0.68, 0.6801]
        return list(enumerate(losses, 1))

    monkeypatch.setattr(study.store, "curve", curve)
    assert "Held-out loss rose late: “set complete” by 0.01 from epoch 2." in " ".join(summary_of(study).cautions)


def test_tables_show_the_numbers_of_their_frames(demo, dota_draft, monkeypatch):
    monkeypatch.setattr(report_page, "sections_of", lambda study: [])
    words = ["by=rank", "measures=brier"]
    study = load_study(demo, *words)
    printed = [" ".join(line.split()) for line in dota_draft("report", demo, *words, "--tables").splitlines()]
    for effects, beside in ((study.effects, "kind"), (study.breakdown_effects, "part")):
        assert len(effects)
        for row in effects.rows(named=True):
            line = "{contrast} {beside} {verdict} {value:+.5f} [{low:+.5f}, {high:+.5f}]".format(
                beside=row[beside], **row
            )
            assert any(text.startswith(line) for text in printed), line


def test_plain_runs_report_as_their_study_does(demo):
    plain = load_study("runs", "batch_size=256", "epochs=3.0", "measures=5v5")
    assert plain.effects.equals(load_study("demo", "measures=5v5").effects)
    with pytest.raises(UserError, match="No finished run fits"):
        load_study("runs", "epochs=77")
    with pytest.raises(UserError, match="Did you mean 'demo'"):
        load_study("demmo")


def test_the_page_is_whole_and_text_stays_text(as_demo, define, home, store):
    """Its cells are the demo's, under awkward names."""
    arms = """{'<script>$x^$</script>': {arch: set}, '=1+1': {arch: linear}}"""
    define("awkward", f"{{question: '<img src=x>', seeds: 2, measures: [5v5, enemy_gain], arms: {arms}}}")
    command = ["ablate", "awkward", *as_demo]
    output, folder = CliRunner().invoke(app, command, catch_exceptions=False).stdout, home / "reports" / "awkward"
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "SIMULATED" in output and len(output.splitlines()) <= 24
    assert page.index("has the best log loss at 5v5") < page.index("<img") < page.index("<h2>")
    assert '<b class="name">&lt;script&gt;' in page and page.count("<script") == 1
    script_hash = base64.b64encode(hashlib.sha256(re.search("(?s)<script>(.*)</script>", page)[1].encode()).digest())
    assert f"script-src 'sha256-{script_hash.decode()}'" in page, "its own script may run, and no other"
    assert embedded_images(page) == {path.read_bytes() for path in folder.glob("figures/*")}
    (without_results,) = (section for section in page.split("<section")[1:] if not re.search("<img|<td", section))
    assert "<h2>Worth" in without_results and "It is undefined, because" in without_results  # on so few matches
    assert all(control in page for control in ("context hidden", "Control: random", "Control: constant"))
    assert {path.suffix for path in folder.glob("figures/*")} == {".svg"} and "each figure as SVG," in page
    for table in folder.glob("tables/*.csv"):
        cells = [cell for row in csv.reader(table.read_text(encoding="utf-8").splitlines()) for cell in row]
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.e-]+$)", cell)]
    stored = store.client.download_artifacts(load_study("awkward").parent_id, "report.html")
    assert Path(stored).read_text(encoding="utf-8") == page
    again = CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False)
    assert "Drawing" not in again.stderr
    assert json.loads(again.stdout)["effects"] == load_study("awkward").effects.to_dicts()


def test_a_study_names_the_enemy_of_its_movers(demo):
    study = load_study("demo", "movers=necro")
    assert study.definition.movers == "Necrophos"
    assert any("Necrophos" in text.get_text() for text in figures.movers(study).texts)
    with pytest.raises(UserError, match="necrofos"):
        load_study("demo", "movers=necrofos qq")


def suggestions(study):
    """Every command and setting that the report's sentences offer."""
    summary, notes = summary_of(study), [note for section in sections_of(study) for note in section.notes]
    text = "\n".join([*summary.answer, *summary.cautions, *notes])
    commands = [shlex.split(command)[1:] for command in re.findall("`(.*?)`", text)]
    settings = re.findall(r"(?:add|set|try) ([\w.]+=\w+)", text)
    return [*commands, *(["report", study.parent_id, setting] for setting in settings)]


def test_every_suggested_command_works_when_pasted(demo, home, dota_draft, monkeypatch):
    monkeypatch.setattr(report_page, "sections_of", lambda study: [])
    path = home / "Ann's studies (1)" / "pasted.yaml"
    path.parent.mkdir()
    path.write_text("{seeds: 1, arms: {'a (b)': {arch: linear}, 'c; d': {arch: set}}}")
    with pytest.raises(UserError, match="is an ablation") as mistake:
        dota_draft("sweep", path, "snapshot=simulated", "simulation.matches=2000", "epochs=3", "batch_size=256")
    dota_draft(*shlex.split(str(mistake.value).partition("dota-draft ")[2]))
    own = load_study("pasted")
    imported = api.import_study(api.export_study("pasted", home), "pasted_by_ann")
    offered = suggestions(own)
    assert {"measures=replay_gain", "seeds=auto"} <= {command[-1] for command in offered}
    for command in [*suggestions(imported), *offered]:
        assert "Judged on 200 SIMULATED matches" in dota_draft(*command)


def test_a_search_has_a_page_and_the_files_that_it_promises(schedule, store):
    search = load_study(schedule)
    folder = api.report(search).parent
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert embedded_images(page) == {path.read_bytes() for path in folder.glob("figures/*.svg")}
    winner = re.search("<tr>.*★ winner.*</tr>", page)[0]
    assert f"{search.winner.value:.5f}" in winner and "CHOSEN ON VALIDATION" in page
    assert "linear uniform" in page and "Behind the median trial" in page
    for suffix, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
        assert (folder / "figures" / f"history.{suffix}").read_bytes().startswith(start)
        assert store.read(schedule, f"figures/history.{suffix}").startswith(start)


def test_a_study_over_snapshots_draws_each_arm_against_size(demo, define):
    define("sizes", "{seeds: 1, grid: {simulation.matches: [1000, 2000], mask: [complete, uniform]}}")
    study = load_study(ablate("sizes", ["snapshot=simulated", "arch=linear", "epochs=3", "batch_size=256"]))
    assert study.snapshot == "simulated-matches2000" and len(study.contrasts) == 2
    lines = [bars.lines[0].get_xydata() for bars in figures.scaling(study).axes[0].containers]
    board = study.leaderboard.filter(pl.col("arm").str.ends_with("uniform"))
    assert len(lines) == 2
    assert lines[1] == pytest.approx(np.column_stack([[800, 1600], board["constant"] - board["scored"]]))


@pytest.mark.docs
def test_notebooks_run_and_are_stored_without_outputs(demo, schedule):
    notebook = nbformat.read(NOTEBOOKS[0], 4)
    notebook.cells = [cell for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells]  # one kernel's start-up
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for cell in notebook.cells:
        cell.source = cell.source.replace('"matches": 20_000', '"matches": 2000')
    NotebookClient(notebook, timeout=300).execute()
    drawing = [
        cell for cell in notebook.cells if cell.cell_type == "code" and re.search(r"figures?[.(]\w", cell.source)
    ]
    assert drawing and all("image/png" in cell.outputs[-1]["data"] for cell in drawing)
