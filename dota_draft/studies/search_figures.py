"""A search's figures."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from dota_draft.evaluation.figures import BLUE, GREY, ORANGE
from dota_draft.evaluation.measures import find_measure
from dota_draft.studies.figures import PLAIN_NUMBERS, literal, tidy, titled
from dota_draft.studies.trials import SearchResults


def _draw_trials(axes: Axes, trials: pl.DataFrame, places: np.ndarray) -> None:
    """Trials with no value go along the top edge."""
    values, random = trials["value"].to_numpy(), trials["random"].to_numpy()
    axes.plot(places[random], values[random], "o", color=ORANGE, markerfacecolor="white", label="random start-up trial")
    axes.plot(places[~random], values[~random], "s", color=BLUE, label="chosen by TPE")
    stopped, top = places[np.isnan(values)], axes.get_xaxis_transform()
    axes.plot(stopped, [0.98] * len(stopped), "x", color=GREY, transform=top, label="pruned or failed: no value")
    axes.margins(y=0.12)
    axes.ticklabel_format(axis="y", useOffset=False)


def _finish(figure: Figure, search: SearchResults) -> Figure:
    objective = search.definition.objective
    figure.supylabel(f"{find_measure(objective).label.capitalize()}, {find_measure(objective).unit}", size=10)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def history(search: SearchResults) -> Figure:
    figure, trials = titled(search, "Search history (CHOSEN ON VALIDATION)", 4.6), search.trials
    axes, sign = figure.subplots(), find_measure(search.definition.objective).badness
    _draw_trials(axes, trials, trials["number"].to_numpy())
    best = sign * np.fmin.accumulate(sign * trials["value"].to_numpy())
    axes.step(trials["number"], best, where="post", color="black", linewidth=1, label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    tidy(axes, xlabel="Trial")
    return _finish(figure, search)


def slices(search: SearchResults) -> Figure:
    """The objective against each searched key."""
    space, rows = search.definition.space, -(-len(search.definition.space) // 3)
    figure = titled(search, "Trials by setting (CHOSEN ON VALIDATION)", 1.4 + 2.6 * rows)
    for index, (key, values) in enumerate(space.items(), 1):
        axes, drawn = figure.add_subplot(rows, min(len(space), 3), index), [t.params[key] for t in search.record.trials]
        if isinstance(values, list):
            _draw_trials(axes, search.trials, np.array([values.index(value) for value in drawn]))
            axes.set_xticks(range(len(values)), [literal(str(value), 12) for value in values])
            axes.set_xlim(-0.5, len(values) - 0.5)
        else:
            _draw_trials(axes, search.trials, np.array(drawn))
            if values.log:
                axes.set(xscale="log", xlim=(values.low / 1.2, values.high * 1.2))
                axes.xaxis.set_major_locator(LogLocator(subs=(1,) if values.high > 100 * values.low else (1, 2, 5)))
                axes.xaxis.set(major_formatter=PLAIN_NUMBERS, minor_formatter=NullFormatter())
        tidy(axes, xlabel=literal(key))
    return _finish(figure, search)


def importance(search: SearchResults) -> Figure:
    shares = search.importance.reverse()
    figure = titled(search, "Parameter importance", 1.6 + 0.35 * len(shares))
    axes = figure.subplots()
    axes.bar_label(
        axes.barh(list(map(literal, shares["key"])), shares["importance"], color=BLUE), fmt="{:.0%}", padding=3
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    tidy(axes, xlabel="Share of importance (PED-ANOVA)")
    return figure
