"""A report in the terminal: one screen, and the tables on request."""

import re
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from dota_draft.store.client import open_store
from dota_draft.store.selecting import studies_in
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import LEADS
from dota_draft.studies.report.contents import Results, main_tables, summary_of
from dota_draft.terminal import printable

_ARMS_SHOWN = 8
_WIDEST, _PLOT, _LONGEST_NAME = 120, 22, 70  # columns. A longer name only pushes its own row along


def _print(text: str, indent: str = "") -> None:
    """A line with a command is left whole, so that it can be copied."""
    width = len(text) + 1 if "`" in text else min(shutil.get_terminal_size((100, 24)).columns, _WIDEST)
    text = printable(text).replace("`", "")
    print(textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False))


def _plot(study: AblationResults) -> Iterator[str]:
    """Each arm's gap to the leader and its interval, on a linear scale."""
    rows = study.standings.head(_ARMS_SHOWN).rows(named=True)
    ends = [0, *(row[end] for row in rows for end in ("gap", "low", "high") if row[end] is not None)]
    name_width, measure = min(max(len(row["arm"]) for row in rows), _LONGEST_NAME), study.measure

    def column(gap: float) -> int:
        return round((gap - min(ends)) / (max(ends) - min(ends) or 1) * (_PLOT - 1))

    yield f"{'':{name_width}}  {'mean':>9}  behind the leader, with 95% intervals"
    for row in rows:
        marks, gap = dict.fromkeys(range(_PLOT), " ") | {column(0): "│"}, ""
        if row["low"] is not None:
            marks |= dict.fromkeys(range(column(row["low"]), column(row["high"]) + 1), "─")
            gap = f"{measure.number(row['gap'])} ± {measure.number(row['high'] - row['gap'])}"
        if row["gap"] is not None or row["standing"] == LEADS:
            marks[column(row["gap"] or 0)] = "●"
        name, plot = printable(row["arm"]), "".join(marks.values())
        yield f"{name:{name_width}}  {measure.number(row['value']):>9}  {plot} {gap:17} {row['standing']}"
    if (hidden := len(study.standings) - len(rows)) > 0:
        yield f"and {hidden} more"


def _with_name(paragraph: str, study: Results) -> str:
    """Replace the study's id by its name in the paragraph's commands, if that name finds it now.

    A stored page keeps the id, since a later study may take the name.
    """
    name, parent_id = study.definition.name, study.parent_id
    if not parent_id or parent_id[:8] not in paragraph:
        return paragraph
    latest = next((run.id for run in studies_in(open_store()) if run.study == name), None)
    named = re.sub(rf"(dota-draft \w+) {parent_id[:8]}\b", rf"\1 {name}", paragraph)
    return named if latest == parent_id else paragraph


def print_summary(study: Results, tables: bool = False) -> None:
    summary = summary_of(study)
    _print(f"{study.definition.name}: {study.definition.question}".removesuffix(": "))
    _print(f"Judged on {study.source}")
    print()
    for paragraph in summary.answer:
        _print(_with_name(paragraph, study))
    if isinstance(study, AblationResults) and len(study.standings["gap"].drop_nulls()):
        print("", *_plot(study), sep="\n")
        if any(low > 0 for low in study.standings.drop_nulls("seeds_needed").head(_ARMS_SHOWN - 1)["low"]):
            _print("An interval can exclude zero and leave doubt: verdicts allow for the number of comparisons.")
    for table in main_tables(study) if tables else ():
        replace(table, title=printable(table.title)).print()
    print()
    for caution in summary.cautions:
        _print(f"Caution: {caution}", indent="  ")
