"""What the figures share. Arms differ in marker as well as in colour, and the colours are Okabe and Ito's."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from dota_draft.evaluation.figures import GREY, Chart
from dota_draft.evaluation.frames import capitalised
from dota_draft.evaluation.measures import Measure
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.labels import ARM_COLOURS
from dota_draft.studies.statistics import Effect
from dota_draft.studies.wording import rival, with_unit

Style = dict[str, Any]

MAX_ARMS, MAX_CONTRASTS = 16, 60  # in one figure; the tables hold them all
WIDTH, NARROW = 11.5, 5.6  # inches. A narrow figure can be read on a phone
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−"))
GREEN, MARGIN_COLOUR = "#009E73", "#D5E8F5"
DOTTED: Style = {"color": "black", "linestyle": ":"}
_MARKERS = "os^DvP*X"


def literal(text: str, width: int = 60, lines: int = 3) -> str:
    """Wrapped, and never read as mathematics."""
    return textwrap.fill(text, width, max_lines=lines, break_on_hyphens=False).replace("$", r"\$")


def titled(title: str, source: str, height: float, width: float = WIDTH) -> Figure:
    """With the automatic layout that labels of unknown length need."""
    figure, letters = Chart(title, capitalised(source), figsize=(width, height), layout="constrained"), int(width * 11)
    lines = literal(title, letters), literal(capitalised(source), letters)
    figure.suptitle("\n".join(lines), size=10, weight="bold")
    return figure


def panels(
    title: str, source: str, styles: dict[str, Style], shape: tuple[int, int], height: float
) -> tuple[Figure, list[Axes]]:
    """Panels, each `height` inches high, over a legend. Fixed margins halve the time that drawing takes."""
    labels = [literal(name, 45) for name in styles]
    across = 5 if max(map(len, labels), default=0) < 24 else 3
    lines = math.ceil(len(labels) / across) * max((label.count("\n") + 1 for label in labels), default=0)
    above, below, between = 0.95, 0.75 + 0.22 * lines, 0.85
    total = above + shape[0] * height + (shape[0] - 1) * between + below
    figure = Chart(title, capitalised(source), figsize=(WIDTH, total))
    figure.suptitle(literal(title, 125), y=1 - 0.1 / total, size=11, weight="bold")
    figure.text(0.5, 1 - 0.34 / total, literal(capitalised(source), 150), ha="center", va="top", color=GREY)
    margins = {"left": 0.09, "right": 0.975, "top": 1 - above / total, "bottom": below / total}
    spacing = {"hspace": between / height, "wspace": 0.06 + 0.085 * shape[1]}
    grid = figure.subplots(*shape, squeeze=False, gridspec_kw=margins | spacing)
    if styles:
        handles = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(handles, labels, loc="lower center", ncols=across, frameon=False, handlelength=3)
    return figure, list(grid.flat)


def tidy(axes: Axes, title: str = "", **settings: Any) -> None:
    axes.set(**settings)
    axes.set_title(title, size=10, y=1)
    axes.grid(color="#EEEEEE")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def line_styles(names: Sequence[str]) -> dict[str, Style]:
    """Markers are hollow and each line is thinner than the last, so that lines which coincide all show."""
    styles = {}
    for index, name in enumerate(names[:MAX_ARMS]):
        weight = 1 - index / min(len(names), MAX_ARMS)
        styles[name] = {
            "color": ARM_COLOURS[index % len(ARM_COLOURS)],
            "linestyle": ("-", "--", "-.")[index // len(ARM_COLOURS)],
            "linewidth": 0.6 + 1.9 * weight,
            "marker": _MARKERS[index % len(_MARKERS)],
            "markersize": 4 + 3 * weight,
            "markerfacecolor": "none",
        }
    return styles


def arm_styles(study: AblationResults) -> dict[str, Style]:
    """The best arms on the snapshot shown, in the study's own order."""
    best = study.ranking[:MAX_ARMS]
    return line_styles([arm for arm in study.arms if arm in best])


def side_steps(styles: dict[str, Style]) -> dict[str, float]:
    """How far to move each line sideways, on an axis of whole numbers, so that none hides another."""
    step = min(0.07, 0.6 / len(styles))
    return {name: step * (index - (len(styles) - 1) / 2) for index, name in enumerate(styles)}


def values_and_margins(effects: Sequence[Effect | None]) -> tuple[np.ndarray, np.ndarray]:
    """Each effect's value, and half the width of its interval. NaN means undefined."""
    table = np.array([(each.value, each.interval[1]) if each else (None, None) for each in effects], dtype=float)
    return table[:, 0], table[:, 1] - table[:, 0]


def compress(axes: Axes, which: str, linear_to: float) -> str:
    """Use a symmetric log scale if small values would otherwise vanish. Returns words for the axis label."""
    axis, words = getattr(axes, f"{which}axis"), ""
    if max(map(abs, axis.get_data_interval())) < 25 * linear_to:
        axis.set_major_locator(MaxNLocator(4 if which == "x" else 8))
    else:
        threshold = 10 ** np.ceil(np.log10(linear_to))
        getattr(axes, f"set_{which}scale")("symlog", linthresh=threshold, linscale=0.8)
        words = f"\n(logarithmic beyond ±{threshold:g})"
    axis.set_major_formatter(PLAIN_NUMBERS)
    return words


def mark_zero(axes: Axes, margin: float) -> None:
    axes.axvspan(-margin, margin, color=MARGIN_COLOUR, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)


def draw_intervals(axes: Axes, places: Any, effects: Sequence[Effect | None], style: Style) -> None:
    values, margins = values_and_margins(effects)
    axes.errorbar(places, values, margins, capsize=2, elinewidth=1, **style)


def label_leads(axes: Axes, measure: Measure, **settings: Any) -> None:
    """Set the title and axis label of a panel that shows `study.lead`."""
    if beaten := rival(measure):
        axes.axhline(0, **DOTTED)
        tidy(axes, f"Lead over {beaten} (higher is better)", ylabel=capitalised(measure.unit), **settings)
    else:
        tidy(axes, capitalised(measure.direction), ylabel=literal(capitalised(measure.label), 40), **settings)


def label_gaps(axes: Axes, study: AblationResults, measure: Measure, base_arm: str, **settings: Any) -> None:
    axes.axhline(0, **DOTTED)
    # A logarithmic scale must not blow up differences that are inside the noise.
    lengths = [np.ptp(bar[:, 1]) for bars in axes.collections for bar in bars.get_segments() if len(bar)]  # type: ignore[attr-defined]
    linear_to = max(study.margin(measure.name), float(np.median(lengths or [0])) / 2)
    ylabel = with_unit("Paired difference", measure) + compress(axes, "y", linear_to)
    tidy(axes, literal(f"Minus {base_arm} ({measure.direction})", 62), ylabel=ylabel, **settings)


def count_axis(axes: Axes, sizes: Sequence[int]) -> None:
    axes.set(xscale="log", xlabel="Training matches")
    axes.set_xticks(ticks := sorted(set(sizes)), [f"{size:,}" for size in ticks], size=9)
    axes.xaxis.set_minor_locator(NullLocator())


def named_axis(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_xticks(range(len(labels)), labels, size=8 if len(labels) < 7 else 7)
    axes.set_xlim(-0.5, len(labels) - 0.5)
