"""An ablation's figures. Arms differ in marker as well as in colour, and the colours are Okabe and Ito's."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from dota_draft.draft.states import LADDER, state_name
from dota_draft.evaluation.figures import BLUE, GREY, ORANGE, draw_state_map
from dota_draft.evaluation.measures import STATE_NAMES, find_measure
from dota_draft.studies.contrasts import PAIR, arm_name
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, UNDECIDED
from dota_draft.studies.trials import SearchResults

MAX_ARMS, MAX_CONTRASTS = 16, 60  # in one figure; the tables hold them all
WIDTH = 11.5  # inches
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−"))
_COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvP*X"
_VERDICTS = {DIFFERS: (ORANGE, "D"), EQUIVALENT: (BLUE, "s"), UNDECIDED: (GREY, "o")}


def literal(text: str, width: int = 60) -> str:
    """Wrapped, and never read as mathematics."""
    return textwrap.fill(text, width, max_lines=3, break_on_hyphens=False).replace("$", r"\$")


def titled(study: AblationResults | SearchResults, title: str, height: float, source: str | None = None) -> Figure:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    labels = study.record.snapshots
    source = source or labels[study.snapshot if isinstance(study, AblationResults) else next(iter(labels))]
    figure.suptitle(f"{title}\nValidation split of {source}", size=11, weight="bold")
    return figure


def tidy(axes: Axes, **settings: Any) -> None:
    axes.set(**settings)
    axes.grid(color="#EEEEEE")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _style(index: int) -> dict[str, Any]:
    dashes = ("-", "--", "-.")[index // len(_COLOURS) % 3]
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)], "linestyle": dashes}


def _shown(study: AblationResults) -> dict[str, dict[str, Any]]:
    """The best arms on the snapshot shown, in the study's own order, each with its line style."""
    best = study.ranking[:MAX_ARMS]
    return {arm: _style(index) | {"markersize": 5} for index, arm in enumerate(a for a in study.arms if a in best)}


def _legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    handles, columns = [Line2D([], [], **style) for style in styles.values()], 5 if max(map(len, styles)) < 24 else 3
    labels = [literal(name, 45) for name in styles]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, handlelength=3)


def _means(study: AblationResults, arm: str, measures: Sequence[str]) -> np.ndarray:
    means = dict(study.scores.filter(arm=arm).group_by("measure").agg(pl.col("value").mean()).rows())
    return np.array([means[measure] for measure in measures])


def _compress(axes: Axes, which: str, linear_to: float) -> str:
    """Use a symmetric log scale if small values would otherwise vanish. Returns words for the axis label."""
    if max(map(abs, getattr(axes.dataLim, f"interval{which}"))) < 25 * linear_to:
        getattr(axes, f"{which}axis").set_major_locator(MaxNLocator(4 if which == "x" else 8))
        getattr(axes, f"{which}axis").set_major_formatter(PLAIN_NUMBERS)
        return ""
    threshold = 10 ** np.ceil(np.log10(linear_to))
    getattr(axes, f"set_{which}scale")("symlog", linthresh=threshold, linscale=0.8)
    getattr(axes, f"{which}axis").set_major_formatter(PLAIN_NUMBERS)
    return f"\n(logarithmic beyond ±{threshold:g})"


def ladder(study: AblationResults) -> Figure:
    """Log loss as a draft fills, and the same against the leading arm, where small gaps show."""
    figure, styles = titled(study, "Log loss as the draft fills (lower is better)", 5.4), _shown(study)
    leader, states = study.ranking[0], list(map(state_name, LADDER))
    absolute, relative = figure.subplots(1, 2)
    for arm, style in styles.items():
        absolute.plot(states, losses := _means(study, arm, states), **style)
        relative.plot(states, losses - _means(study, leader, states), **style)
    constant: dict[str, Any] = {"color": "black", "linestyle": ":"}
    absolute.axhline(_means(study, leader, ["constant"])[0], **constant)
    scale, xlabel = _compress(relative, "y", study.definition.margin), "Heroes visible, Radiant v Dire"
    tidy(absolute, xlabel=xlabel, ylabel="Log loss, nats (mean of seeds)")
    tidy(relative, xlabel=xlabel, ylabel=literal(f"Minus {leader}, nats", 45) + scale)
    _legend(figure, styles | {"constant forecast": constant})
    return figure


def state_maps(study: AblationResults) -> Figure:
    """Each arm's log loss minus the constant's, on all 36 states."""
    excess = {arm: 1000 * (_means(study, arm, STATE_NAMES) - _means(study, arm, ["constant"])) for arm in _shown(study)}
    columns = min(len(excess), 3 if len(excess) in (5, 6, 9) else 4)
    rows, limit = -(-len(excess) // columns), max(-min(map(min, excess.values())), 1)
    title = "Log loss minus the constant's, in thousandths of a nat (negative and blue is better)"
    figure = titled(study, title, 0.7 + rows * min(10.4 / columns, 4))
    grid = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes, (arm, values) in zip(grid, excess.items(), strict=False):
        image = draw_state_map(
            axes,
            values.reshape(6, 6),
            literal(arm, 32),
            number_format=".0f" if abs(values).max() >= 100 else ".1f",
            colours="RdBu_r",
            limits=(-limit, limit),
        )
    figure.colorbar(image, ax=grid, extend="max", fraction=0.025, pad=0.01, aspect=30, label="Thousandths of a nat")
    for axes in grid[len(excess) :]:
        axes.set_axis_off()
    return figure


def effects(study: AblationResults) -> Figure:
    """A panel for each measure and a row for each contrast, with its interval and every seed's difference."""
    frame = study.effects.filter(snapshot=study.snapshot)
    contrasts = frame.select("kind", "contrast").unique(maintain_order=True).head(MAX_CONTRASTS).rows()
    measures, places = frame["measure"].unique(maintain_order=True), {name: y for y, (_, name) in enumerate(contrasts)}
    labels = [f"{kind}:\n" * (kind != PAIR) + literal(name, 46) for kind, name in contrasts]
    row_height = 0.08 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = titled(study, "Paired differences with 95% intervals", 2.5 + row_height * len(labels))
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        margin, rows = study.margin(measure), frame.filter(pl.col("contrast").is_in(list(places)), measure=measure)
        axes.axvspan(-margin, margin, color="#D5E8F5", linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        for verdict, (colour, marker) in _VERDICTS.items():
            judged = rows.filter(verdict=verdict)
            heights = [places[name] for name in judged["contrast"]]
            axes.hlines(heights, judged["low"].to_numpy(), judged["high"].to_numpy(), colour, linewidth=2)
            axes.plot(judged["value"], heights, marker, color=colour, markersize=6)
        seeds = [
            (value, places[name] + 0.28) for name, values in rows["contrast", "by_seed"].rows() for value in values
        ]
        axes.plot(*zip(*seeds, strict=True), "|", color="black", markersize=5)
        sense = "higher" if find_measure(measure).higher_is_better else "lower"
        xlabel = f"{find_measure(measure).unit.capitalize()}; {sense} is better{_compress(axes, 'x', margin)}"
        tidy(axes, ylim=(len(labels) - 0.4, -0.6))
        axes.set_xlabel(xlabel, size=8)
        axes.set_title(literal(find_measure(measure).label.capitalize(), 20), size=10, y=1)
        axes.tick_params(axis="x", labelsize=8, rotation=60 if len(measures) > 2 else 0)
        axes.set_yticks(range(len(labels)), labels if measure == measures[0] else [""] * len(labels), size=8.5)
    keys: list[Any] = [Line2D([], [], color=c, marker=m, label=verdict) for verdict, (c, m) in _VERDICTS.items()]
    keys += [Line2D([], [], color="black", marker="|", linestyle="", label="one seed")]
    keys += [Patch(color="#D5E8F5", label="margin of equivalence")]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return figure


def curves(study: AblationResults) -> Figure:
    """Lines are means of seeds, and bands reach from the lowest seed to the highest."""
    figure, styles = titled(study, "Learning curves: the mean and range of seeds", 7.2), _shown(study)
    titles = {"own_mask": "Validation sample, each arm's own mask", "training": "Training, each arm's own mask"}
    titles |= {"1v1": "Validation sample at 1v1", "5v5": "Validation sample at 5v5"}
    for axes, (curve, title) in zip(figure.subplots(2, 2).flat, titles.items(), strict=True):
        for arm, style in styles.items():
            loss, points = pl.col("log_loss"), study.curves.filter(arm=arm, curve=curve)
            line = points.group_by("epoch", maintain_order=True).agg(loss.mean(), low=loss.min(), high=loss.max())
            axes.plot(line["epoch"], line["log_loss"], markevery=max(len(line) // 8, 1), **style)
            axes.fill_between(line["epoch"], line["low"], line["high"], color=style["color"], alpha=0.15, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_title(title, size=10, y=1)
        tidy(axes, xlabel="Epoch", ylabel="Log loss, nats")
    _legend(figure, styles)
    return figure


def calibration(study: AblationResults) -> Figure:
    """Observed against predicted Radiant wins, by decile of prediction."""
    figure, styles = titled(study, "Calibration by decile of prediction, first seed", 4.8), _shown(study)
    diagonal: dict[str, Any] = {"color": "black", "linestyle": ":"}
    for axes, state in zip(figure.subplots(1, 3), ("2v0", "3v2", "5v5"), strict=True):
        for arm, style in styles.items():
            deciles = study.calibration.filter(arm=arm, state=state, seed=min(study.runs[arm]))
            axes.plot(100 * deciles["predicted"], 100 * deciles["observed"], linewidth=1, **style)
        axes.axline((50, 50), slope=1, **diagonal)
        axes.set_title(f"At {state}", size=10, y=1)
        tidy(axes, xlabel="Predicted Radiant wins, %", ylabel="Observed, %")
    _legend(figure, styles | {"perfect calibration": diagonal})
    return figure


def scaling(study: AblationResults) -> Figure:
    """For a study over several snapshots: each arm's lead over the trivial rival, by the size of the training split."""
    measure, sizes = study.definition.measures[0], dict(study.leaderboard["snapshot", "training_matches"].rows())
    simulated = any(study.advice_record(arm)["simulated"] for arm in study.arms)
    title = "Lead by amount of data, with 95% intervals. Snapshots are scored on different matches, so are not paired"
    figure = titled(study, title, 5.2, f"each snapshot{' (SIMULATED matches)' * simulated}")
    axes, lines = figure.subplots(), dict[str, list[tuple[Any, ...]]]()
    for row in study.gains.filter(measure=measure).rows(named=True):
        levels = study.arms[row["arm"]].levels
        name = arm_name({k: v for k, v in levels.items() if k.split(".")[0] not in ("snapshot", "simulation")})
        line = lines.setdefault(name or ("all arms" if levels else row["arm"]), [])
        line.append((sizes[row["snapshot"]], row["value"], row["value"] - row["low"] if row["low"] else np.nan))
    styles = {name: _style(index) for index, name in enumerate(list(lines)[:MAX_ARMS])}
    for name, style in styles.items():
        matches, leads, margins = zip(*sorted(lines[name]), strict=True)
        axes.errorbar(matches, leads, margins, capsize=3, **style)
    axes.axhline(0, color="black", linestyle=":")
    rival = "baseline tier list" if find_measure(measure).kind == "gain" else "constant forecast"
    ylabel = f"Lead in {find_measure(measure).label}, {find_measure(measure).unit}\n(higher is better)"
    tidy(axes, xscale="log", xlabel="Training matches", ylabel=ylabel)
    axes.set_xticks(ticks := sorted(set(sizes.values())), [f"{size:,}" for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    _legend(figure, styles | {rival: {"color": "black", "linestyle": ":"}})
    return figure
