"""Figures of what single runs logged. Under folds, they show the first fold."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dota_draft.draft.nicknames import find_hero
from dota_draft.errors import unknown
from dota_draft.evaluation.figures import movers_figure
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.figures.style import DOTTED, arm_styles, literal, panels, tidy

_CURVES = {
    "own_mask": "Held-out sample, each arm's own mask",
    "training": "Training, each arm's own mask",
    "1v1": "Held-out sample at 1v1",
    "5v5": "Held-out sample at 5v5",
}


def curves(study: AblationResults) -> Figure:
    """Lines are means of seeds, and bands reach from the lowest seed to the highest."""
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
    """Observed against predicted Radiant wins, by decile of prediction."""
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
    """Whom an arm's first seed moves most against one enemy. By default, the leader and the most picked hero."""
    arm = arm or study.ranking[0]
    if arm not in study.arms:
        raise unknown("arm", arm, study.arms)
    record = study.advice_record(arm)
    return movers_figure(record, find_hero(str(enemy or record["commonest_enemy"])), literal(arm, 1000))
