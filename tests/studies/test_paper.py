"""What goes into a paper: tables as LaTeX and Markdown, and figures as PDF."""

import io
import math
import os
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from dota_draft import api
from dota_draft.evaluation.figures import coverage_figure
from dota_draft.studies import figures
from dota_draft.studies.paper import in_column
from dota_draft.studies.report import page, tables

AWKWARD = [r"[a_b] 5% & \input{x} | $y^2$ #1", '*~<c>-- "λ" é 猫 `d`']


@pytest.fixture
def folder(as_demo, schedule, monkeypatch):
    """With a report's tables and no figures. Its cells are the demo's."""

    def only_tables(study):
        found = [*tables.arm_tables(study), *tables.effect_tables(study), *tables.advice_tables(study)]
        found += [tables.calibration_table(study), tables.runs_table(study)]
        return [page.Section("Others", [], tables=[*found, *tables.trial_tables(api.load_study(schedule))])]

    monkeypatch.setattr(page, "sections_of", only_tables)
    arms = {name: {"arch": arch} for name, arch in zip(AWKWARD, ("set", "linear"), strict=True)}
    study = api.ablate({"name": "typeset", "seeds": 2, "arms": arms}, *as_demo)
    return api.report(study, quick=True).parent / "tables"


def test_a_table_holds_its_frames_numbers_and_names_stay_text(folder):
    row = api.load_study("typeset").effects.row(0, named=True)
    interval = "{value:+.5f} [{low:+.5f}, {high:+.5f}]".format(**row)
    tokens = MarkdownIt("commonmark").enable("table").parse((folder / "effects_scored.md").read_text(encoding="utf-8"))
    pieces = [token.children for token in tokens if token.type == "inline"]
    assert {piece.type for cell in pieces for piece in cell} == {"text"}
    caption, *cells = ("".join(piece.content for piece in cell) for cell in pieces)
    assert cells[8:12] == [row["contrast"], "pair", row["verdict"], interval] and len(cells) == 16
    latex = (folder / "effects_scored.tex").read_text(encoding="utf-8")
    assert f"{row['verdict']} & {interval}" in latex.replace("$-$", "-").replace("{[}", "[").replace("{]}", "]")
    assert all("200 SIMULATED matches, the validation split" in text for text in (caption, latex))
    names = (folder / "leaderboard.tex").read_text(encoding="utf-8")
    assert r"{[}a\_b{]} 5\% \& \textbackslash{}input\{x\} \textbar{} \$y\textasciicircum{}2\$ \#1" in names


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_every_latex_table_compiles(folder, packages, tmp_path):
    if not shutil.which("pdflatex") and not os.environ.get("DOTA_DRAFT_REQUIRE_TEX"):
        pytest.skip("no TeX engine")
    names = [shutil.copy(table, tmp_path) and table.stem for table in folder.glob("*.tex")]
    assert {"standings", "leaderboard", "effects_5v5", "advice_enemy"} < set(names)
    body = "".join(rf"\input{{{name}}}\clearpage" for name in names)
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    assert f"({len(names)} pages" in compiled.stdout
    assert ("Overfull \\hbox" in compiled.stdout) == ("graphicx" not in packages)


def test_a_phones_layout_does_not_change_the_papers(demo):
    study = api.load_study(demo)
    figure = coverage_figure(study.advice_record(study.ranking[0]))
    on_phone = tuple(in_column(figure, tallest=math.inf).get_size_inches())
    assert tuple(in_column(figure).get_size_inches()) == on_phone


def test_only_a_full_report_lays_its_figures_out_for_a_phone(demo, monkeypatch):
    monkeypatch.setattr(page, "sections_of", lambda study: [page.Section("Ladder", [], {"x": figures.ladder(study)})])
    quick, full = (page.render(api.load_study(demo), formats)["report.html"] for formats in (["svg"], ["svg", "pdf"]))
    assert b"<source" in full and b"<source" not in quick and b'class="narrow"' not in quick


@pytest.mark.parametrize("title", [True, False])
def test_a_pdf_figure_fits_a_column_in_type_42_fonts(demo, title):
    figure = in_column(figures.effects(api.load_study(demo, measures="scored,5v5")), title)
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    width, height = map(float, re.search(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", pdf.getvalue()).groups())
    assert width == 3.25 * 72 and height <= 9 * 72
    drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= 3.25
    assert any("SIMULATED" in text.get_text() for text in figure.texts if text.get_visible()) == title
