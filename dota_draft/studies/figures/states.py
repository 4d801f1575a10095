"""Figures of log loss by the number of heroes visible."""

import math

import numpy as np
from matplotlib.figure import Figure

from dota_draft.draft.states import LADDER, state_name
from dota_draft.evaluation.figures import draw_state_map
from dota_draft.evaluation.measures import STATE_NAMES
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.figures.style import (
    DOTTED,
    arm_styles,
    compress,
    literal,
    panels,
    side_steps,
    tidy,
    values_and_margins,
)


def ladder(study: AblationResults) -> Figure:
    """Log loss as a draft fills, and the same against the leading arm, where small gaps show."""
    styles, leader, states = arm_styles(study), study.ranking[0], list(map(state_name, LADDER))
    title, keys = "Log loss as the draft fills (lower is better)", styles | {"constant forecast": DOTTED}
    figure, (absolute, relative) = panels(title, study.source, keys, (1, 2), 3.6)
    faint = min(0.12, 0.6 / len(styles))  # overlapping bands must not hide the lines
    for arm, step in side_steps(styles).items():
        places = np.arange(len(states)) + step
        losses = np.array([study.means[arm, state] for state in states])
        _, lead_margins = values_and_margins([study.lead(arm, state) for state in states])
        lines = [(absolute, losses, lead_margins)]
        if arm != leader:
            lines.append((relative, *values_and_margins([study.effect({arm: 1, leader: -1}, s) for s in states])))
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

        draw_state_map(
            axes,
            values.reshape(6, 6),
            literal(arm, 32),
            number_format=number_format,
            colours="RdBu_r",
            limits=(-limit, limit),
        )
    for axes in grid[len(excess) :]:
        axes.remove()
    return figure
