"""An ablation's figures. Each takes the study and returns a matplotlib figure that can go into a post as it is."""

import math
import re
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from dota_draft.draft.nicknames import find_hero
from dota_draft.draft.states import LADDER, TEAM_SIZE, state_name
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.figures import BLUE, GREY, ORANGE, draw_state_map, movers_figure
from dota_draft.evaluation.frames import capitalised
from dota_draft.evaluation.measures import STATE_NAMES
from dota_draft.evaluation.picks.decisions import PICKS
from dota_draft.evaluation.picks.worth import POOL
from dota_draft.studies import drawing
from dota_draft.studies.ablation.contrasts import PAIR
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.standings import BEHIND, LEADS, NOT_APART
from dota_draft.studies.ablation.windows import line_names, training_windows, window_lines
from dota_draft.studies.drawing import DOTTED, GREEN, NARROW, arm_styles, compress, literal, panels, tidy, titled
from dota_draft.studies.statistics import DIFFERS, EQUIVALENT, UNDECIDED
from dota_draft.studies.wording import breakdown_name, with_unit

_VERDICTS = {DIFFERS: (ORANGE, "D"), EQUIVALENT: (BLUE, "s"), UNDECIDED: (GREY, "o")}
_PLACES = {LEADS: (GREEN, "*"), NOT_APART: (BLUE, "o"), EQUIVALENT: (BLUE, "s"), BEHIND: (ORANGE, "D")}
_MARGIN = Patch(color=drawing.MARGIN_COLOUR, label="too small to matter")
_CURVES = {
    "own_mask": "Held-out sample, each arm's own mask",
    "training": "Training, each arm's own mask",
    "1v1": "Held-out sample at 1v1",
    "5v5": "Held-out sample at 5v5",
}


def arms(study: AblationResults) -> Figure:
    """Each arm's gap to the leader on the ranking measure, with its paired interval."""
    measure, rows = study.measure, study.standings.head(drawing.MAX_ARMS).rows(named=True)
    labels = [literal(row["arm"], 22, lines=6) for row in rows]
    row_height = 0.14 + 0.16 * max(3, *(label.count("\n") + 1 for label in labels))
    figure = titled(f"Gaps to the leader in {measure.label}", study.source, 2.1 + row_height * len(rows), NARROW)
    axes, margin, keys = figure.subplots(), study.margin(measure.name), list[Any]([_MARGIN])
    drawing.mark_zero(axes, margin)
    for height, row in enumerate(rows):
        colour, marker = _PLACES.get(row["standing"], (GREY, "o"))
        if row["standing"] == LEADS:
            axes.plot(0, height, marker, color=colour, markersize=13)
        elif row["gap"] is not None:
            axes.plot([row["low"], row["high"]], [height, height], color=colour, linewidth=2)
            axes.plot(row["gap"], height, marker, color=colour)
        note = f"{measure.number(row['value'])}\n{literal(row['standing'], 13)}"
        axes.text(1.03, height, note, transform=axes.get_yaxis_transform(), va="center", size=9, color=colour)
    heading = f"Mean\n({literal(measure.direction, 14)})"  # the direction applies to the means, not to the gaps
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
    contrasts = frame.select("kind", "contrast").unique(maintain_order=True).head(drawing.MAX_CONTRASTS).rows()
    heights = {name: height for height, (_, name) in enumerate(contrasts)}
    measures = [study.measure_named(name) for name in frame["measure"].unique(maintain_order=True)]
    labels = [literal(name, 46) if kind == PAIR else f"{kind}:\n{literal(name, 46)}" for kind, name in contrasts]
    row_height = 0.08 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = titled("Paired differences with 95% intervals", study.source, 2.5 + row_height * len(labels))
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        margin = study.margin(measure.name)
        drawing.mark_zero(axes, margin)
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


def ladder(study: AblationResults) -> Figure:
    """Log loss as a draft fills, and the same against the leading arm, where small gaps show."""
    styles, leader, states = arm_styles(study), study.ranking[0], list(map(state_name, LADDER))
    title, keys = "Log loss as the draft fills (lower is better)", styles | {"constant forecast": DOTTED}
    figure, (absolute, relative) = panels(title, study.source, keys, (1, 2), 3.6)
    faint = min(0.12, 0.6 / len(styles))  # overlapping bands must not hide the lines
    for arm, step in drawing.side_steps(styles).items():
        places = np.arange(len(states)) + step
        losses = np.array([study.means[arm, state] for state in states])
        _, lead_margins = drawing.values_and_margins([study.lead(arm, state) for state in states])
        lines = [(absolute, losses, lead_margins)]
        if arm != leader:
            gaps = [study.effect({arm: 1, leader: -1}, state) for state in states]
            lines.append((relative, *drawing.values_and_margins(gaps)))
        for axes, values, margins in lines:
            axes.plot(places, values, **styles[arm])
            axes.fill_between(places, values - margins, values + margins, color=styles[arm]["color"], alpha=faint, lw=0)
    absolute.axhline(study.means[leader, "constant"], **DOTTED)
    relative.plot(np.zeros(len(states)), **styles[leader])
    scale = compress(relative, "y", study.definition.margin)
    across = {"xlabel": "Heroes visible, Radiant v Dire", "xticks": range(len(states)), "xticklabels": states}
    tidy(absolute, "Bands: 95% intervals of the gap to the constant", ylabel="Log loss, nats", **across)
    tidy(relative, literal(f"Minus {leader}, with paired 95% intervals", 62), ylabel=f"Nats{scale}", **across)
    return figure


def state_maps(study: AblationResults) -> Figure:
    """Each arm's log loss minus the constant's, on all 36 states."""
    excess = {
        arm: 1000 * (np.array([study.means[arm, state] for state in STATE_NAMES]) - study.means[arm, "constant"])
        for arm in arm_styles(study)
    }
    columns = min(len(excess), 3 if len(excess) in (5, 6, 9) else 4)
    rows, limit = math.ceil(len(excess) / columns), max(-min(map(min, excess.values())), 1)
    title = "Log loss minus the constant forecast's, in thousandths of a nat (blue is better, red is worse)"
    figure, grid = panels(title, study.source, {}, (rows, columns), 2.6 if columns < 4 else 2.1)
    for axes, (arm, values) in zip(grid, excess.items(), strict=False):
        number_format = ".0f" if abs(values).max() >= 100 or (columns == 4 and abs(values).max() >= 10) else ".1f"
        draw_state_map(axes, values.reshape(6, 6), literal(arm, 32), (-limit, limit), "RdBu_r", number_format)
    for axes in grid[len(excess) :]:
        axes.remove()
    return figure


def _minus(arm: str, base_arm: str) -> dict[str, float]:
    return {arm: 0} if arm == base_arm else {arm: 1, base_arm: -1}


def scaling(study: AblationResults) -> Figure:
    """For a study over several snapshots: each arm's lead over the trivial rival, by the size of the training split."""
    names, measure = line_names(study, study.arms, ("snapshot", "simulation", "eval_snapshot")), study.measure
    styles = drawing.line_styles(list(dict.fromkeys(names.values())))
    source = "each snapshot has its own held-out matches"
    if any(study.advice_record(arm)["simulated"] for arm in study.arms):
        source += " (SIMULATED matches)"
    title = f"{capitalised(measure.label)} by amount of data, with 95% intervals"
    figure, (axes,) = panels(title, f"{source}, so snapshots are not paired", styles, (1, 1), 3.6)
    for line, style in styles.items():
        arms = sorted((arm for arm in names if names[arm] == line), key=study.training_matches)
        leads = [study.lead(arm, measure.name) for arm in arms]
        drawing.draw_intervals(axes, list(map(study.training_matches, arms)), leads, style)
    drawing.count_axis(axes, list(map(study.training_matches, study.arms)))
    drawing.label_leads(axes, measure)
    return figure


def learning_curve(study: AblationResults) -> Figure:
    """For arms that differ in their training matches and share the held-out ones, so that their gaps are paired."""
    windows, lines, measure = training_windows(study), window_lines(study), study.measure
    if not windows:
        raise UserError("All arms trained on the same matches. Add an axis such as train_fraction=0.1,0.3,1.")
    styles, distinct = drawing.line_styles(list(lines)), list(dict.fromkeys(windows.values()))
    sizes = np.sort([window.matches for window in distinct])
    nested = len({window.series for window in distinct}) == 1
    by_size = nested and bool((sizes[1:] > 1.2 * sizes[:-1]).all())  # otherwise each is named, in order
    places = {window: window.matches if by_size else index for index, window in enumerate(distinct)}
    title = f"{capitalised(measure.label)} by training matches, with 95% intervals"
    figure, (leads, gaps) = panels(title, study.source, styles, (1, 2), 3.6)
    baseline = str(study.definition.baseline)
    for line, step in drawing.side_steps(styles).items():
        arms = sorted(lines[line], key=lambda arm: places[windows[arm]])
        across = np.array([places[windows[arm]] for arm in arms])
        across = across * np.exp(step / 2) if by_size else across + step
        drawing.draw_intervals(leads, across, [study.lead(arm, measure.name) for arm in arms], styles[line])
        base_arm = baseline if baseline in arms else arms[-1]
        differences = [study.effect(_minus(arm, base_arm), measure.name) for arm in arms]
        drawing.draw_intervals(gaps, across, differences, styles[line])
    for axes in (leads, gaps):
        if by_size:
            drawing.count_axis(axes, sizes.tolist())
        else:
            words = [re.sub(r"\b(?:train_(\w+)|(snapshot))=", r"\1\2 ", window.label) for window in distinct]
            labels = [f"{literal(text, 16)}\nn={each.matches:,}" for text, each in zip(words, distinct, strict=True)]
            drawing.named_axis(axes, labels)
    drawing.label_leads(leads, measure)
    last = "each line's last point" if baseline not in windows else f"{baseline}, or its line's last point"
    drawing.label_gaps(gaps, study, measure, baseline if baseline in windows and len(lines) == 1 else last)
    return figure


def breakdown(study: AblationResults, by: str, measure: str | None = None) -> Figure:
    """A measure, by default the first, on each part of the held-out matches, as `by=` cuts them."""
    styles, leader, judged = arm_styles(study), study.ranking[0], study.measure_named(measure or study.measure.name)
    if not (parts := study.first(leader).blocks_by(judged.name, by)):
        raise UserError(f"The {judged.label} is undefined by {breakdown_name(by)} on these matches.")
    title = f"{capitalised(judged.label)} by {breakdown_name(by)}, with 95% intervals"
    figure, (leads, gaps) = panels(title, study.source, styles, (1, 2), 3.6)
    for arm, step in drawing.side_steps(styles).items():
        places, weights = np.arange(len(parts)) + step, _minus(arm, leader)
        drawing.draw_intervals(leads, places, [study.lead(arm, judged.name, part) for part in parts], styles[arm])
        drawing.draw_intervals(gaps, places, [study.effect(weights, judged.name, part) for part in parts], styles[arm])
    labels = [f"{literal(part.label, 10)}\nn={blocks.sizes.sum():,.0f}" for part, blocks in parts.items()]
    for axes in (leads, gaps):
        drawing.named_axis(axes, labels)
    drawing.label_leads(leads, judged)
    drawing.label_gaps(gaps, study, judged, leader)
    return figure


def worth(study: AblationResults) -> Figure:
    """What each arm's first recommendation is worth at each pick, beside what the arm's own forecasts claim."""
    frame = study.worth.filter(pl.col("pick") != "all", snapshot=study.snapshot)
    styles = {arm: style for arm, style in arm_styles(study).items() if arm in frame["arm"]}
    if not styles:
        raise UserError("The worth is undefined on these matches.")
    title = f"The first recommendation from a pool of {POOL} heroes, against the tier list's (higher is better)"
    figure, (judged, claimed) = panels(title, study.source, styles | {"tier list": DOTTED}, (1, 2), 3.6)
    claimed.sharey(judged)
    for arm, step in drawing.side_steps(styles).items():
        rows, places = frame.filter(arm=arm), np.arange(TEAM_SIZE) + step
        margins = (rows["high"] - rows["value"]).to_numpy()
        judged.errorbar(places, rows["value"], margins, capsize=2, elinewidth=1, **styles[arm])
        claimed.plot(places, rows["claim"], **styles[arm])
    titles = {judged: "Worth by held-out outcomes, with 95% intervals", claimed: "What each arm claims for itself"}
    for axes, words in titles.items():
        axes.axhline(0, **DOTTED)
        drawing.named_axis(axes, PICKS[:-1])
        tidy(axes, words, xlabel="The team's pick number", ylabel="Points of win chance")
    return figure


def curves(study: AblationResults) -> Figure:
    """Lines are means of seeds, and bands reach from the lowest seed to the highest. Only the first fold is shown."""
    styles, source = arm_styles(study), f"Sampled from {study.first_fold_source}"
    if study.trained_elsewhere:
        source = f"Trained and sampled on {study.trained_elsewhere}"
    figure, grid = panels("Log loss during training: the mean and range of seeds", source, styles, (2, 2), 2.4)
    loss = pl.col("log_loss")
    lines = study.curves.group_by("arm", "curve", "epoch", maintain_order=True)
    lines_by_arm = lines.agg(loss.mean(), low=loss.min(), high=loss.max())
    for axes, (curve, title) in zip(grid, _CURVES.items(), strict=True):
        for arm, style in styles.items():
            line = lines_by_arm.filter(arm=arm, curve=curve)
            axes.plot(line["epoch"], line["log_loss"], markevery=max(len(line) // 8, 1), **style)
            axes.fill_between(line["epoch"], line["low"], line["high"], color=style["color"], alpha=0.12, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.ticklabel_format(axis="y", useOffset=False)
        tidy(axes, title, xlabel="Epoch", ylabel="Log loss, nats")
    return figure


def calibration(study: AblationResults) -> Figure:
    """Observed against predicted Radiant wins, by decile of prediction. Only the first fold is shown."""
    styles, title = arm_styles(study), "Calibration by decile of prediction, first seed"
    figure, grid = panels(title, study.first_fold_source, styles | {"perfect calibration": DOTTED}, (1, 3), 2.9)
    for axes, state in zip(grid, ("2v0", "3v2", "5v5"), strict=True):
        for arm, style in styles.items():
            deciles = study.calibration.filter(arm=arm, state=state, seed=min(study.runs[arm]))
            axes.plot(100 * deciles["predicted"], 100 * deciles["observed"], **style)
        axes.axline((50, 50), slope=1, **DOTTED)
        axes.locator_params(nbins=5)
        tidy(axes, f"At {state}", xlabel="Predicted Radiant wins, %", ylabel="Observed, %")
    return figure


def movers(study: AblationResults, enemy: str | int | None = None, arm: str | None = None) -> Figure:
    """The heroes that an arm's first seed moves most against one enemy. Defaults: the leader and the study's enemy."""
    arm = arm or study.ranking[0]
    if arm not in study.arms:
        raise unknown("arm", arm, study.arms)
    advice = study.advice_record(arm)
    enemy = enemy or study.definition.movers or advice["commonest_enemy"]
    return movers_figure(advice, find_hero(str(enemy)), literal(arm, 1000))
