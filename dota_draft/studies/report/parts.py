"""What a report is made of, whether it goes to a page, a terminal or MLflow.

In sentences, names stand in “double quotes” and commands in `backticks`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: list[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    figures: dict[str, "Figure"] = field(default_factory=dict)  # by file name
    tables: list[ReportTable] = field(default_factory=list)


@dataclass(frozen=True)
class Summary:
    """The first screen."""

    answer: list[str]  # paragraphs
    cautions: list[str]
    terms: str
