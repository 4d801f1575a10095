"""Any of the figures, laid out again for a column of a paper: its panels go one below another."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from dota_draft.evaluation.figures import Chart

COLUMN, PAGE_HEIGHT = 3.25, 9.0  # inches. It is the narrowest column of the usual two-column styles
_GUTTER = 0.25  # inches between two columns
_LARGE, _SMALL = 7, 6  # points
_LETTERS_AN_INCH, _LINE = 17, 0.105  # letters per inch at those sizes; line height in inches
_ROW_LETTERS = 28  # in a line of a row's name


def _wrapped(text: str, letters: float) -> str:
    return textwrap.fill(" ".join(text.split()), int(letters), break_on_hyphens=False)


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _named_rows(axes: Axes) -> list[str]:
    """A panel's row labels, from the top down. Empty if its rows have no names."""
    is_list = axes.yaxis_inverted() and isinstance(axes.yaxis.get_major_locator(), FixedLocator)
    return [_wrapped(label.get_text(), _ROW_LETTERS) for label in axes.get_yticklabels()] if is_list else []


def _name_rows(panels: list[Axes]) -> list[str]:
    """Panels that stood beside the first shared the names of its rows. Now each needs its own."""
    first, *others = panels
    if names := _named_rows(first):
        first.set_yticks(first.get_yticks(), names)
        for axes in others:
            if axes.get_ylim() == first.get_ylim() and not axes.child_axes:
                axes.secondary_yaxis("left").set_yticks(first.get_yticks(), names, size=_SMALL)
    return names


def _wrapped_title(axes: Axes, width: float) -> str:
    return "\n".join(_wrapped(line, 1.15 * width * _LETTERS_AN_INCH) for line in axes.get_title().split("\n"))


def _fit_panel(axes: Axes, width: float) -> None:
    letters = (width - 0.4) * _LETTERS_AN_INCH
    axes.title.set(text=_wrapped_title(axes, width), fontsize=_SMALL)
    axes.set_xlabel(_wrapped(axes.get_xlabel(), 0.8 * letters if axes.yaxis_inverted() else letters))
    axes.set_ylabel(_wrapped(axes.get_ylabel(), 28))
    axes.tick_params(labelsize=_SMALL, length=2, pad=2)
    if isinstance(axes.xaxis.get_major_locator(), FixedLocator):
        labels = [label.get_text() for label in axes.get_xticklabels()]
        if len(labels) * max((len(line) for label in labels for line in label.split("\n")), default=0) > letters:
            axes.tick_params("x", rotation=90)
    for text in axes.texts:
        text.set_fontsize(_SMALL - 1 if axes.images else _SMALL)


def _gather_legends(figure: Figure, width: float) -> float:
    """Merge the legends into one below the panels, and return its height."""
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    handles = [handle for legend in legends for handle in legend.legend_handles if handle]
    labels = [text.get_text() for legend in legends for text in legend.get_texts()]
    for legend in legends:
        legend.remove()
    if not labels:
        return 0
    longest = max(len(line) for label in labels for line in label.split("\n"))
    across = max(int(width * _LETTERS_AN_INCH / (longest + 5)), 1)
    figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False, fontsize=_SMALL)
    return 0.1 + 1.3 * _LINE * math.ceil(len(labels) / across) * max(map(_lines, labels))


def heading_of(figure: Figure) -> Sequence[str]:
    return figure.heading if isinstance(figure, Chart) else [figure.get_suptitle()]


def in_column(figure: Figure, title: bool = True, width: float = COLUMN, tallest: float = PAGE_HEIGHT) -> Figure:
    """Resize a figure for a column `width` inches wide, and return it. One that is too tall spans two columns."""
    panels = figure.axes
    names = _name_rows(panels)
    for text in figure.findobj(Text):
        text.set_fontsize(min(float(text.get_fontsize()), _LARGE))
    across, height = 1, 1.9
    if panels[0].images:  # maps of the states are square
        title_lines = max(_lines(_wrapped_title(axes, width / 2)) for axes in panels)
        across, height = 2, width / 2 + _LINE * (1 + title_lines)
    elif names:
        beside_rows = [*names, *(text.get_text() for text in panels[0].texts)]
        height = 0.85 + len(names) * (0.03 + _LINE * max(map(_lines, beside_rows)))
    if len(panels) > across and height * math.ceil(len(panels) / across) > tallest - 1:
        across, width = 2 * across, 2 * width + _GUTTER
    grid = figure.add_gridspec(math.ceil(len(panels) / across), across)
    for place, axes in enumerate(panels):
        axes.set_subplotspec(grid[place])
        _fit_panel(axes, width / across)
    for text in figure.texts:  # the title and captions
        text.set_visible(text.get_text() == figure.get_supylabel())
    heading = "\n".join(_wrapped(line, width * _LETTERS_AN_INCH) for line in heading_of(figure)).replace("$", r"\$")
    if title:
        figure.suptitle(heading, size=_LARGE, weight="normal", visible=True, wrap=False, y=None)
    around = _gather_legends(figure, width) + (0.1 + 1.15 * _LINE * _lines(heading) if title else 0)
    figure.set_size_inches(width, height * grid.nrows + around)
    figure.set_layout_engine("constrained")
    return figure
