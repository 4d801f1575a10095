"""What a report is made of, whether it goes to a page, a terminal or MLflow.

In sentences, names stand in “double quotes” and commands in `backticks`.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dota_draft.evaluation.frames import TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    figures: dict[str, "Figure"] = field(default_factory=dict)  # by file name
    tables: list[TextTable] = field(default_factory=list)


@dataclass(frozen=True)
class Summary:
    """The first screen."""

    answer: list[str]  # paragraphs
    cautions: list[str]
    terms: str
