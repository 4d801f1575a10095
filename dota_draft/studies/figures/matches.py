"""Figures of how arms fare with other training matches, and on parts of the held-out ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from dota_draft.errors import UserError
from dota_draft.evaluation.frames import capitalised
from dota_draft.evaluation.measures import Measure
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.windows import line_names, training_windows, window_lines
from dota_draft.studies.figures.style import (
    DOTTED,
    Style,
    arm_styles,
    compress,
    line_styles,
    literal,
    panels,
    side_steps,
    tidy,
    values_and_margins,
)
from dota_draft.studies.statistics import Effect
from dota_draft.studies.wording import BREAKDOWN_WORDS, rival, with_unit


def _minus(arm: str, base_arm: str) -> dict[str, float]:
    return {arm: 0} if arm == base_arm else {arm: 1, base_arm: -1}


def _draw(axes: Axes, places: Any, effects: Sequence[Effect | None], style: Style) -> None:
    values, margins = values_and_margins(effects)
    axes.errorbar(places, values, margins, capsize=2, elinewidth=1, **style)


def _label_leads(axes: Axes, measure: Measure, **settings: Any) -> None:
    """For a panel of `study.lead`."""
    if beaten := rival(measure):
        axes.axhline(0, **DOTTED)
        tidy(axes, f"Lead over {beaten} (higher is better)", ylabel=capitalised(measure.unit), **settings)
    else:
        tidy(axes, capitalised(measure.direction), ylabel=literal(capitalised(measure.label), 40), **settings)


def _label_gaps(axes: Axes, study: AblationResults, measure: Measure, base_arm: str, **settings: Any) -> None:
    axes.axhline(0, **DOTTED)
    # A logarithmic scale must not blow up differences that are inside the noise.
    lengths = [np.ptp(bar[:, 1]) for bars in axes.collections for bar in bars.get_segments() if len(bar)]  # type: ignore[attr-defined]
    linear_to = max(study.margin(measure.name), float(np.median(lengths or [0])) / 2)
    ylabel = with_unit("Paired difference", measure) + compress(axes, "y", linear_to)
    tidy(axes, literal(f"Minus {base_arm} ({measure.direction})", 62), ylabel=ylabel, **settings)


def _count_axis(axes: Axes, sizes: Sequence[int]) -> None:
    axes.set(xscale="log", xlabel="Training matches")
    axes.set_xticks(ticks := sorted(set(sizes)), [f"{size:,}" for size in ticks], size=9)
    axes.xaxis.set_minor_locator(NullLocator())


def _named_axis(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_xticks(range(len(labels)), labels, size=8 if len(labels) < 7 else 7)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def scaling(study: AblationResults) -> Figure:
    """For a study over several snapshots: each arm's lead over the trivial rival, by the size of the training split."""
    names, measure = line_names(study, study.arms, ("snapshot", "simulation", "eval_snapshot")), study.measure
    styles, source = line_styles(list(dict.fromkeys(names.values()))), "each snapshot has its own held-out matches"
    if any(study.advice_record(arm)["simulated"] for arm in study.arms):
        source += " (SIMULATED matches)"
    title = f"{capitalised(measure.label)} by amount of data, with 95% intervals"
    figure, (axes,) = panels(title, f"{source}, so snapshots are not paired", styles, (1, 1), 3.6)
    for line, style in styles.items():
        arms = sorted((arm for arm in names if names[arm] == line), key=study.training_matches)
        _draw(axes, list(map(study.training_matches, arms)), [study.lead(arm, measure.name) for arm in arms], style)
    _count_axis(axes, list(map(study.training_matches, study.arms)))
    _label_leads(axes, measure)
    return figure


def learning_curve(study: AblationResults) -> Figure:
    """For arms that differ in their training matches and share the held-out ones, so that their gaps are paired."""
    windows, lines, measure = training_windows(study), window_lines(study), study.measure
    if not windows:
        raise UserError("All arms trained on the same matches. Add an axis such as train_fraction=0.1,0.3,1.")
    styles, distinct = line_styles(list(lines)), list(dict.fromkeys(windows.values()))
    sizes = np.sort([window.matches for window in distinct])
    end_together = len({window.until for window in distinct}) == 1
    by_size = end_together and bool((sizes[1:] > 1.2 * sizes[:-1]).all())  # otherwise each is named, in order
    places = {window: window.matches if by_size else index for index, window in enumerate(distinct)}
    title = f"{capitalised(measure.label)} by training matches, with 95% intervals"
    figure, (leads, gaps) = panels(title, study.source, styles, (1, 2), 3.6)
    baseline = str(study.definition.baseline)
    for line, step in side_steps(styles).items():
        arms = sorted(lines[line], key=lambda arm: places[windows[arm]])
        across = np.array([places[windows[arm]] for arm in arms])
        across = across * np.exp(step / 2) if by_size else across + step
        _draw(leads, across, [study.lead(arm, measure.name) for arm in arms], styles[line])
        base_arm = baseline if baseline in arms else arms[-1]
        _draw(gaps, across, [study.effect(_minus(arm, base_arm), measure.name) for arm in arms], styles[line])
    for axes in (leads, gaps):
        if by_size:
            _count_axis(axes, sizes.tolist())
        else:
            words = [window.label.replace("train_", "").replace("=", " ") for window in distinct]
            labels = [f"{literal(text, 16)}\nn={each.matches:,}" for text, each in zip(words, distinct, strict=True)]
            _named_axis(axes, labels)
    _label_leads(leads, measure)
    last = "each line's last point" if baseline not in windows else f"{baseline}, or its line's last point"
    _label_gaps(gaps, study, measure, baseline if baseline in windows and len(lines) == 1 else last)
    return figure


def breakdown(study: AblationResults, by: str, measure: str | None = None) -> Figure:
    """A measure, by default the first, on each part of the held-out matches: by `rank`, `date` or `length`."""
    styles, leader, judged = arm_styles(study), study.ranking[0], study.measure_named(measure or study.measure.name)
    if not (parts := study.first(leader).blocks_by(judged.name, by)):
        raise UserError(f"The {judged.label} is undefined by {BREAKDOWN_WORDS[by]} on these matches.")
    title = f"{capitalised(judged.label)} by {BREAKDOWN_WORDS[by]}, with 95% intervals"
    figure, (leads, gaps) = panels(title, study.source, styles, (1, 2), 3.6)
    for arm, step in side_steps(styles).items():
        places, weights = np.arange(len(parts)) + step, _minus(arm, leader)
        _draw(leads, places, [study.lead(arm, judged.name, (by, part)) for part in parts], styles[arm])
        _draw(gaps, places, [study.effect(weights, judged.name, part=(by, part)) for part in parts], styles[arm])
    labels = [f"{literal(part.label, 10)}\nn={blocks.sizes.sum():,.0f}" for part, blocks in parts.items()]
    for axes in (leads, gaps):
        _named_axis(axes, labels)
    _label_leads(leads, judged)
    _label_gaps(gaps, study, judged, leader)
    return figure
