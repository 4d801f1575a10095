"""A search's figures."""

import math

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from dota_draft.evaluation.figures import BLUE, GREY, ORANGE
from dota_draft.evaluation.frames import capitalised
from dota_draft.studies.drawing import GREEN, NARROW, PLAIN_NUMBERS, literal, tidy, titled
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.wording import with_unit

_PALE = "#BBBBBB"


def _draw_trials(axes: Axes, search: SearchResults, places: np.ndarray) -> None:
    """Trials with no value are drawn along the edge where scores are worst."""
    values, random = search.trials["value"].to_numpy(), search.trials["random"].to_numpy()
    axes.plot(places[random], values[random], "o", color=ORANGE, markerfacecolor="white", label="drawn at random")
    axes.plot(places[~random], values[~random], "s", color=BLUE, markersize=5, label="chosen by TPE")
    stopped = places[np.isnan(values)]
    edge = np.full(len(stopped), 0.03 if search.measure.higher_is_better else 0.97)
    axes.plot(stopped, edge, "x", color=GREY, transform=axes.get_xaxis_transform(), label="pruned or failed")
    if winner := search.winner:
        row, label = search.record.trials.index(winner), f"winner: trial {winner.number}"
        axes.plot(places[row], values[row], "*", color=GREEN, markersize=16, markeredgecolor="white", label=label)
    axes.margins(y=0.12)
    axes.ticklabel_format(axis="y", useOffset=False)


def _finish(figure: Figure, search: SearchResults, columns: int) -> Figure:
    figure.supylabel(literal(with_unit(capitalised(search.measure.label), search.measure), 45), size=10)
    keys = figure.axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def history(search: SearchResults) -> Figure:
    """Each trial's objective, in the order in which they ran."""
    figure = titled(f"Trials ({search.measure.direction}; CHOSEN ON VALIDATION)", search.source, 4.4, NARROW)
    axes, trials, sign = figure.subplots(), search.trials, search.measure.badness
    _draw_trials(axes, search, trials["number"].to_numpy())
    best = sign * np.fmin.accumulate(sign * trials["value"].to_numpy())
    axes.step(trials["number"], best, where="post", color="black", linewidth=1, label="best so far", zorder=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    tidy(axes, xlabel="Trial")
    return _finish(figure, search, columns=3)


def slices(search: SearchResults) -> Figure:
    """The objective against each searched key."""
    space, rows = search.definition.space, math.ceil(len(search.definition.space) / 3)
    figure = titled(
        f"Trials by setting ({search.measure.direction}; CHOSEN ON VALIDATION)", search.source, 1.4 + 2.6 * rows
    )
    for index, (key, values) in enumerate(space.items(), 1):
        axes, drawn = figure.add_subplot(rows, min(len(space), 3), index), [t.params[key] for t in search.record.trials]
        if isinstance(values, list):
            _draw_trials(axes, search, np.array([values.index(value) for value in drawn]))
            axes.set_xticks(range(len(values)), [literal(str(value), 12) for value in values])
            axes.set_xlim(-0.5, len(values) - 0.5)
        else:
            _draw_trials(axes, search, np.array(drawn))
            if values.log:
                axes.set(xscale="log", xlim=(values.low / 1.2, values.high * 1.2))
                axes.xaxis.set_major_locator(LogLocator(subs=(1,) if values.high > 100 * values.low else (1, 2, 5)))
                axes.xaxis.set(major_formatter=PLAIN_NUMBERS, minor_formatter=NullFormatter())
        tidy(axes, xlabel=literal(key))
    return _finish(figure, search, columns=4)


def importance(search: SearchResults) -> Figure:
    """How much of the trials' ranking each key explains, beside what a key with no effect could reach."""
    keys = search.importance.reverse().with_columns(
        colour=pl.when("stands_out").then(pl.lit(BLUE)).otherwise(pl.lit(_PALE))
    )
    figure = titled("Which settings matter", search.source, 2 + 0.35 * len(keys), NARROW)
    axes, heights = figure.subplots(), np.arange(len(keys))
    axes.barh(heights, keys["explained"], 0.6, color=keys["colour"].to_list())
    axes.vlines(keys["chance"], heights - 0.42, heights + 0.42, "black")
    axes.set_yticks(heights, [literal(key, 20) for key in keys["key"]])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    tidy(axes, xlabel="Share of the trials' ranking explained", xlim=(0, 1.01))
    legend = [Patch(color=BLUE, label="stands out"), Patch(color=_PALE, label="could be chance")]
    chance = Line2D([], [], color="black", marker="|", markersize=12, linestyle="", label="chance level")
    figure.legend(handles=[*legend, chance], loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
