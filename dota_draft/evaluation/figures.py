"""Figures of one model's advice diagnostics. Margins are fixed: automatic layout would double the drawing time."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dota_draft.draft.formats import DraftFormat
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import STATES
from dota_draft.evaluation.diagnostics import PairDiagnostics
from dota_draft.evaluation.picks.pair_scores import movers_against

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"  # the first two stay apart under every common colour blindness


class Chart(Figure):
    """A figure that embeds its fonts as Type 42, however it is saved. Publishers refuse matplotlib's usual Type 3."""

    def __init__(self, *heading: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.heading = heading  # its title and captions as plain text, for laying it out again

    def savefig(self, *arguments: Any, **settings: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **settings)


def draw_state_map(
    axes: Axes,
    table: np.ndarray,
    title: str,
    limits: tuple[float, float],
    colours: str = "Blues",
    number_format: str = ".1f",
) -> None:
    """A labelled heat map of `table` (6, 6), as [Radiant heroes][Dire heroes]. NaN leaves a state blank."""
    image = axes.imshow(table, cmap=colours, vmin=limits[0], vmax=limits[1], origin="lower", interpolation="nearest")
    lightness = np.asarray(image.to_rgba(table))[..., :3] @ [0.299, 0.587, 0.114]
    for state in STATES:
        if np.isfinite(table[state]):
            colour = "black" if lightness[state] > 0.5 else "white"
            axes.text(*state[::-1], format(table[state], number_format), ha="center", va="center", size=8, color=colour)
    axes.set(xticks=range(6), yticks=range(6), xlabel="Dire heroes visible", ylabel="Radiant heroes visible")
    axes.set_title(title, size=10, y=1)


def _titled(advice: PairDiagnostics, title: str, caption: str, size: tuple[float, float]) -> Figure:
    source = f"SIMULATED matches ({advice['snapshot']})" if advice["simulated"] else advice["snapshot"]
    figure = Chart(f"{title}: {source}".replace("\\$", "$"), caption, figsize=size)
    figure.suptitle(f"{title}: {source}", weight="bold", wrap=True)
    figure.text(0.5, 0.012, caption, ha="center", va="bottom", size=9, color=GREY)
    return figure


def coverage_figure(advice: PairDiagnostics) -> Figure:
    """Where the snapshot's traces go, and where each mask puts its probability."""
    coverage = advice["coverage"]
    draft_format = DraftFormat.from_dict(coverage["draft_format"])
    caption = (
        f"Outlined: the {len(draft_format.prefix)} states that a draft can reach {draft_format}. Blank: never.\n"
        f"The trace mask comes from {coverage['masks']['trace']['source']}."
    )
    figure = _titled(advice, "Per cent of drafts, and of training boards, at each state", caption, (11.5, 8.8))
    margins = {"left": 0.05, "right": 0.98, "top": 0.87, "bottom": 0.11, "hspace": 0.48}
    title = f"Real drafts ({coverage['traces']:,} with a trace)\n{coverage['states']} of the 36 states are reached"
    visits = np.array(coverage["visits"]) / max(coverage["traces"], 1)
    maps = [(title if coverage["traces"] else "Real drafts: none has a trace", visits)]
    for name, mask in coverage["masks"].items():
        wasted, unscored = mask["outside"]["prefix"], mask["outside"]["scored"]
        title = (
            f"Training under the {name} mask\n{wasted:.0f}% on states that no draft reaches\n"
            f"{100 - unscored:.0f}% on states that an advisor scores"
        )
        maps.append((title, np.array(mask["probabilities"])))
    for index, axes in enumerate(figure.subplots(2, 3, gridspec_kw=margins).flat):
        title, shares = maps[index]
        limits = 0, 15 if index else 100  # one scale for masks
        draw_state_map(axes, np.where(shares > 0, 100 * shares, np.nan), title, limits)
        for radiant, dire in draft_format.prefix:
            axes.add_artist(Rectangle((dire - 0.5, radiant - 0.5), 1, 1, fill=False, edgecolor=ORANGE, linewidth=1))
    return figure


def movers_figure(advice: PairDiagnostics, enemy_id: int, model: str = "") -> Figure:
    """The heroes that the model moves most against one enemy, and whether their training matchups agree."""
    enemy = hero_name(enemy_id)
    movers = movers_against(advice["movers"], enemy_id)
    caption = (
        f"Dashed: what an average hero would show, given that {enemy} wins {movers['enemy_win_rate']:.1f}% of games. "
        "Bars are 95% intervals.\nIn-sample associations, not the effect of following advice."
    )
    title = f"Movers against {enemy}, by {model}" if model else f"Movers against {enemy}"
    figure = _titled(advice, title, caption, (10.5, 7))
    margins = {"left": 0.17, "right": 0.86, "top": 0.89, "bottom": 0.15, "wspace": 0.06, "width_ratios": [3, 2]}
    places, rates = figure.subplots(1, 2, gridspec_kw=margins)
    rows = np.arange(len(movers["heroes"]))
    before, after, games = np.array([movers["baseline_place"], movers["model_place"], movers["games"]])
    matchup = np.array(movers["matchup"], dtype=float)
    margin = 1.96 * 50 / np.sqrt(np.maximum(games, 1))
    places.scatter(before, rows, facecolor="white", edgecolor=GREY, zorder=3, label="Baseline tier list")
    for moved, colour, marker, label in (
        (after < before, BLUE, "<", "promoted"),
        (after > before, ORANGE, ">", "demoted"),
    ):
        places.hlines(rows[moved], before[moved], after[moved], colour)
        places.scatter(after[moved], rows[moved], color=colour, marker=marker, zorder=4, label=f"Model: {label}")
        rates.hlines(rows[moved], (matchup - margin)[moved], (matchup + margin)[moved], colour)
        rates.scatter(matchup[moved], rows[moved], color=colour)
    if not len(rows):
        places.text(0.5, 0.5, "The model ranks as the baseline does", ha="center", transform=places.transAxes)
    rates.axvline(50 - movers["enemy_win_rate"], color=GREY, linestyle="--", linewidth=1)
    places.set(xlim=(-2, advice["heroes"] + 2), xlabel="Place among all candidates (1 is best)")
    places.set_yticks(rows, [hero_name(hero) for hero in movers["heroes"]])
    places.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    rates.set_xlabel("Training win rate in this matchup\nminus overall, points")
    rates.yaxis.tick_right()
    marks = zip(matchup, games, strict=True)
    rates.set_yticks(rows, [f"{points:+.1f} in {count:,.0f}" if count else "no games" for points, count in marks])
    rates.text(1.02, 1.01, "Points, in games", size=9, transform=rates.transAxes, va="bottom")
    for axes in (places, rates):
        axes.set_ylim(max(len(rows), 1) - 0.4, -0.6)
        axes.grid(axis="y", color="#EEEEEE")
    return figure
