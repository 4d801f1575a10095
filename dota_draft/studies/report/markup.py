"""A table of a report as LaTeX and as Markdown. Whatever a cell holds stays text."""

import re
import textwrap
import unicodedata

from dota_draft.evaluation.frames import TextTable
from dota_draft.studies.labels import as_markdown

_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # which would be options of the line break before them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "“": "``",
    "”": "''",
    "–": r"\textendash{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "★": r"$\star$",
    "\N{NO-BREAK SPACE}": "~",
    "\N{EM SPACE}": r"\quad ",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u0327"  # that every TeX engine can put on a letter
_HEADING_LETTERS, _CELL_LETTERS = 11, 36  # in a line


def _latex_letter(letter: str) -> str:
    if letter in _LATEX:
        return _LATEX[letter]
    if not letter.isprintable():
        return " "
    if letter.isascii() or ("À" <= letter <= "ÿ" and unicodedata.normalize("NFD", letter)[-1] in _ACCENTS):
        return letter
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(letter, ""))
    if greek and "\N{GREEK SMALL LETTER ALPHA}" <= letter <= "ω":
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    # pdfTeX stops at a letter that its fonts lack, so it gets the letter's number.
    return rf"\ifdefined\Umathcode {letter}\else {{[}}U+{ord(letter):04X}{{]}}\fi{{}}"


def _latex(text: str) -> str:
    """A dash before a number becomes a minus, and two in a row are kept from joining."""
    pieces = re.split(r"(?<=-)(?=-)", re.sub(r"(?<![\w-])-(?=\d)", "−", text))
    return "{}".join("".join(map(_latex_letter, piece)) for piece in pieces)


def _caption(table: TextTable, source: str) -> str:
    return f"{table.title}. Judged on {table.source or source}."


def _sides(table: TextTable) -> str:
    return ("l" * table.text_columns).ljust(len(table.header), "r")


def _latex_row(row: list[str], sides: str, letters: int) -> str:
    """Long cells are broken into lines of so many letters."""
    cells = []
    for text, side in zip(row, sides, strict=True):
        lines = textwrap.wrap(text, letters, break_long_words=False, break_on_hyphens=False)
        cell = r" \\ ".join(map(_latex, lines))
        cells.append(rf"\begin{{tabular}}{{@{{}}{side}@{{}}}}{cell}\end{{tabular}}" if len(lines) > 1 else cell)
    return " & ".join(cells) + r" \\"


def latex_table(table: TextTable, source: str, label: str) -> str:
    """A float, to `\\input` into a paper. `source` says which matches judge, unless the table does."""
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a table that is wider than the line shrinks to fit.",
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{_latex(_caption(table, source))}}}",
        rf"\label{{tab:{label}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_sides(table)}}}",
        r"\toprule",
        _latex_row(table.header, _sides(table), _HEADING_LETTERS),
        r"\midrule",
        *(_latex_row(row, _sides(table), _CELL_LETTERS) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def markdown_table(table: TextTable, source: str) -> str:
    header, *rows = ([as_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    rule = [":--" if side == "l" else "--:" for side in _sides(table)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([as_markdown(_caption(table, source)), "", *lines]) + "\n"
