"""Figures of differences between arms."""

from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dota_draft.evaluation.figures import BLUE, GREY, ORANGE
from dota_draft.evaluation.frames import capitalised
from dota_draft.studies.ablation.contrasts import PAIR
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import BEHIND, LEADS, TIED
from dota_draft.studies.figures.style import (
    DOTTED,
    GREEN,
    MARGIN_COLOUR,
    MAX_ARMS,
    MAX_CONTRASTS,
    NARROW,
    compress,
    literal,
    tidy,
    titled,
)
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, UNDECIDED
from dota_draft.studies.wording import with_unit

_VERDICTS = {DIFFERS: (ORANGE, "D"), EQUIVALENT: (BLUE, "s"), UNDECIDED: (GREY, "o")}
_PLACES = {LEADS: (GREEN, "*"), TIED: (BLUE, "o"), EQUIVALENT: (BLUE, "s"), BEHIND: (ORANGE, "D")}
_MARGIN = Patch(color=MARGIN_COLOUR, label="too small to matter")


def _mark_zero(axes: Axes, margin: float) -> None:
    axes.axvspan(-margin, margin, color=MARGIN_COLOUR, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)


def arms(study: AblationResults) -> Figure:
    """Each arm's gap to the leader on the ranking measure, with its paired interval."""
    measure, rows = study.measure, study.standings.head(MAX_ARMS).rows(named=True)
    labels = [literal(row["arm"], 22, lines=6) for row in rows]
    row_height = 0.14 + 0.16 * max(2, *(label.count("\n") + 1 for label in labels))
    figure = titled(f"Gaps to the leader in {measure.label}", study.source, 2.1 + row_height * len(rows), NARROW)
    axes, margin, keys = figure.subplots(), study.margin(measure.name), list[Any]([_MARGIN])
    _mark_zero(axes, margin)
    for height, row in enumerate(rows):
        colour, marker = _PLACES.get(row["standing"], (GREY, "o"))
        if row["standing"] == LEADS:
            axes.plot(0, height, marker, color=colour, markersize=13)
        elif row["gap"] is not None:
            axes.plot([row["low"], row["high"]], [height, height], color=colour, linewidth=2)
            axes.plot(row["gap"], height, marker, color=colour)
        note = f"{measure.number(row['value'])}\n{row['standing']}"
        axes.text(1.03, height, note, transform=axes.get_yaxis_transform(), va="center", size=9, color=colour)
    heading = f"Mean\n({literal(measure.direction, 14)})"  # the direction is the means', and not the gaps'
    axes.text(1.03, 1, heading, transform=axes.transAxes, va="bottom", size=8)
    if measure.kind == "loss":
        constant = study.means[study.ranking[0], "constant"] - rows[0]["value"]
        keys.append(axes.axvline(constant, label="constant forecast", **DOTTED))
    xlabel = with_unit("Gap", measure) + " (right is worse), with 95% intervals" + compress(axes, "x", margin)
    tidy(axes, ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel(xlabel, size=9)
    axes.tick_params(axis="x", labelsize=8)
    axes.set_yticks(range(len(rows)), labels)
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def _draw_effects(axes: Axes, rows: pl.DataFrame, heights: dict[str, int]) -> None:
    for verdict, (colour, marker) in _VERDICTS.items():
        judged = rows.filter(verdict=verdict)
        places = [heights[name] for name in judged["contrast"]]
        axes.hlines(places, judged["low"].to_numpy(), judged["high"].to_numpy(), colour, linewidth=2)
        axes.plot(judged["value"], places, marker, color=colour, markersize=6)
    seeds = rows.explode("by_seed")
    axes.plot(seeds["by_seed"], [heights[name] + 0.28 for name in seeds["contrast"]], "|", color="black", markersize=5)


def effects(study: AblationResults) -> Figure:
    """A panel for each measure and a row for each contrast, with its interval and every seed's difference."""
    frame = study.effects.filter(snapshot=study.snapshot)
    contrasts = frame.select("kind", "contrast").unique(maintain_order=True).head(MAX_CONTRASTS).rows()
    heights = {name: height for height, (_, name) in enumerate(contrasts)}
    measures = [study.measure_named(name) for name in frame["measure"].unique(maintain_order=True)]
    labels = [literal(name, 46) if kind == PAIR else f"{kind}:\n{literal(name, 46)}" for kind, name in contrasts]
    row_height = 0.08 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = titled("Paired differences with 95% intervals", study.source, 2.5 + row_height * len(labels))
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        margin = study.margin(measure.name)
        _mark_zero(axes, margin)
        _draw_effects(axes, frame.filter(pl.col("contrast").is_in(list(heights)), measure=measure.name), heights)
        direction = f"{measure.unit}; {measure.direction}" if measure.unit else measure.direction
        axes.set_xlabel(capitalised(direction) + compress(axes, "x", margin), size=8)
        tidy(axes, literal(capitalised(measure.label), 80 // len(measures)), ylim=(len(labels) - 0.4, -0.6), yticks=[])
        axes.hlines(range(len(labels)), 0, 1, "#EEEEEE", linewidth=0.8, transform=axes.get_yaxis_transform(), zorder=0)
        axes.tick_params(axis="x", labelsize=8, rotation=60 if len(measures) > 2 else 0)
    figure.axes[0].set_yticks(range(len(labels)), labels, size=8.5)
    keys: list[Any] = [Line2D([], [], color=c, marker=m, label=verdict) for verdict, (c, m) in _VERDICTS.items()]
    keys += [Line2D([], [], color="black", marker="|", linestyle="", label="one seed"), _MARGIN]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return figure
