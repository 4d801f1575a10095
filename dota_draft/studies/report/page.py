"""The page of a report: its sections, and the figures and tables beside it."""

import base64
import hashlib
import io
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from dota_draft.draft.heroes import hero_name
from dota_draft.evaluation.figures import coverage_figure
from dota_draft.evaluation.frames import TextTable, capitalised
from dota_draft.evaluation.measurements import WORTH
from dota_draft.evaluation.measures import STATE_NAMES
from dota_draft.studies import figures, search_figures
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.ablation.windows import window_lines
from dota_draft.studies.drawing import MAX_ARMS, MAX_CONTRASTS, NARROW
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.paper import heading_of, in_column
from dota_draft.studies.report import tables
from dota_draft.studies.report.answer import what_matters
from dota_draft.studies.report.cautions import usable_reason
from dota_draft.studies.report.contents import Results, all_frames, confirmation_page, fingerprint, summary_of
from dota_draft.studies.report.files import PAGE, as_csv
from dota_draft.studies.report.markup import latex_table, markdown_table
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.statistics import DIFFERS
from dota_draft.studies.wording import breakdown_name, quoted
from dota_draft.words import listed

_DOTS_AN_INCH = 150


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    figures: dict[str, Figure] = field(default_factory=dict)  # by file name
    tables: list[TextTable] = field(default_factory=list)


def _first_fold(study: AblationResults) -> list[str]:
    return ["This section shows the first fold only."] if study.definition.folds else []


def _arms(study: AblationResults) -> Section:
    notes, drawn = [], {}
    if len(study.record.snapshots) > 1:
        other = study.report_command(f"snapshot={min(study.record.snapshots.keys() - {study.snapshot})}")
        notes.append(f"The standings and later sections are for {study.snapshot}. For another: `{other}`")
        drawn["scaling"] = figures.scaling(study)
    if len(study.ranking) > MAX_ARMS:
        notes.append(f"Figures show the best {MAX_ARMS} arms and the first {MAX_CONTRASTS} contrasts.")
    if study.definition.folds:
        notes.append(
            f"Each seed trains {study.definition.folds} times, once per fold of the matches outside the test split. "
            "The margin for matches is widened to cover the luck of the training sample too."
        )
    return Section("Arms", notes, drawn, list(tables.arm_tables(study)))


def _training_matches(study: AblationResults) -> Iterator[Section]:
    if any(len(arms) > 1 for arms in window_lines(study).values()):
        note = (
            "These arms trained on different matches and are judged on the same ones, so their gaps are paired. "
            "The gaps' intervals count the luck of each training sample. "
            "Each arm has its own constant forecast, from its own training matches."
        )
        yield Section("Training matches", [note], {"learning_curve": figures.learning_curve(study)})


def _breakdown(study: AblationResults, by: str) -> Section:
    title, here = f"By {breakdown_name(by)}", {"snapshot": study.snapshot, "by": by}
    if not len(parts := study.breakdown.filter(**here, arm=study.ranking[0])):
        return Section(title, [f"Too few of the held-out matches record their {breakdown_name(by)}."])
    verdicts = study.breakdown_effects.filter(**here)["verdict"].to_list()
    notes = [
        f"Of {len(verdicts)} differences between arms within a part, {verdicts.count(DIFFERS)} are shown to be real. "
        "The verdicts of all breakdowns are corrected together, separately from the study's main verdicts."
    ]
    if by in ("length", "duration"):
        notes.append("Length is an outcome of the game, so this describes the forecasts and cannot guide a draft.")
    drawn = {}
    for index, measure in enumerate(parts["measure"].unique(maintain_order=True), 1):
        drawn[f"by_{by}" if index == 1 else f"by_{by}_{index}"] = figures.breakdown(study, by, measure)
    return Section(title, notes, drawn, list(tables.breakdown_tables(study, by)))


def _losing_states(study: AblationResults) -> Iterator[str]:
    counts = []
    for arm in study.ranking:
        seeds = study.scores.filter(arm=arm).pivot("measure", index="seed", values="value")
        worse = seeds.select(STATE_NAMES).to_numpy() > seeds.select("constant").to_numpy()
        if count := int(np.all(worse, axis=0).sum()):
            counts.append(f"{quoted(arm)} in {count} of the 36 states")
    if counts:
        yield f"Every seed loses to the constant, if only slightly, for {listed(counts, MAX_ARMS)}."


def _states(study: AblationResults) -> Section:
    note = (
        "A state such as 3v2 has three Radiant and two Dire heroes visible. Every arm is scored on the same matches "
        "with the same heroes hidden. The constant forecast sees none, and always gives Radiant's usual share of wins."
    )
    drawn = {"ladder": figures.ladder(study), "state_maps": figures.state_maps(study)}
    return Section("Log loss by state", [note, *_losing_states(study)], drawn)


def _effects(study: AblationResults) -> Section:
    if not len(study.effects):
        return Section("Effects", ["No two arms can be paired."])
    tally = listed([f"{verdict} ({count})" for verdict, count in sorted(Counter(study.effects["verdict"]).items())])
    notes = [
        "A difference is the first arm minus the second, paired by match and by seed. A main effect compares two "
        "levels of a factor, averaged over the grid, and an interaction is how that gap changes with another factor.",
        f"Verdicts: {tally}. They hold false discoveries to 5% over all of these tables, so an interval can exclude "
        f"zero and still be undecided. Equivalent means shown to be within {study.definition.advice_margin:g} points "
        f"for a gain, and within {study.definition.margin:g} for any other measure.",
    ]
    drawn = {"effects": figures.effects(study)} if study.snapshot in study.effects["snapshot"] else {}
    return Section("Effects", notes, drawn, list(tables.effect_tables(study)))


def _worth(study: AblationResults) -> Section:
    title, leader = "Worth of the first recommendation", study.first(study.ranking[0])
    if study.ranking[0] not in study.worth["arm"]:
        reason = leader.has_worth and leader.measured(WORTH)[0]["undefined"]
        return Section(title, [f"It is undefined, because {reason or 'not all of these runs could be measured.'}"])
    notes = [
        "A player takes the arm's first choice among their heroes, in place of the tier list's, and the other nine "
        "picks stay as they were. Held-out outcomes say what that is worth. An arm that claims far more is "
        "overconfident. These are associations in other people's games."
    ]
    if "worth" not in study.definition.measures:
        notes.append(f"For verdicts at each pick: `{study.report_command('measures=worth', 'by=pick')}`")
    return Section(title, notes, {"worth": figures.worth(study)}, [tables.worth_table(study)])


def _advice(study: AblationResults) -> Section:
    notes = [
        "These are associations in other people's games, not the effect of following advice. Gains are points over "
        "the baseline tier list, counted on the held-out matches and averaged over seeds. A gain that survives with "
        "the context hidden comes from a better tier list, not from matchups."
    ]
    if study.needs_stand_in and "replay" in study.advice["context"]:
        notes.append(
            "These matches are too few for the top-five scores, so the replay score stands in: did teams do better "
            "when a ranker preferred their actual pick to a sampled alternative? It is shown for the leader's first "
            "run, with intervals for match noise alone."
        )
        if study.can_measure:
            notes.append(f"For every run, with verdicts: `{study.report_command('measures=replay_gain')}`")
    for context, results in study.advice_record(study.ranking[0])["pairs"].items():
        if reason := results["held_out"]["undefined"]:
            notes.append(f"{tables.SCORES[context]} is undefined, because {usable_reason(study, reason)}")
    return Section("Advice", notes, tables=list(tables.advice_tables(study)))


def _ablation_sections(study: AblationResults) -> Iterator[Section]:
    yield Section("", [], {"arms": figures.arms(study)})
    yield _arms(study)
    yield from _training_matches(study)
    yield from (_breakdown(study, by) for by in study.definition.by)
    yield _states(study)
    yield _effects(study)
    note = "The held-out sample is small and fixed, so its level differs from the final scores."
    curves = figures.curves(study.on_validation if isinstance(study, ResultsOnTest) else study)
    yield Section("During training", [note, *_first_fold(study)], {"curves": curves})
    notes = ["The error is the mean gap between predicted and observed win rates, over deciles of the prediction."]
    drawn = {"calibration": figures.calibration(study)}
    yield Section("Calibration", notes + _first_fold(study), drawn, [tables.calibration_table(study)])
    yield _worth(study)
    yield _advice(study)
    arm = study.view.arm or study.ranking[0]
    enemy = study.definition.movers or hero_name(study.advice_record(arm)["commonest_enemy"])
    note = (
        "The heroes that an arm's first seed moves furthest from the tier list once it sees one enemy. "
        f"For another enemy or arm, change them in: `{study.report_command(f'movers={enemy}', f'arm={arm}')}`"
    )
    drawn = {"movers": figures.movers(study, arm=arm)}
    yield Section("Movers", [note, *_first_fold(study)], drawn)
    note = "Which states real drafts reach, and how each mask divides its training among the states."
    yield Section("State coverage", [note], {"coverage": coverage_figure(study.advice_record(study.ranking[0]))})
    yield Section("Runs", [], tables=[tables.runs_table(study)])


def _search_sections(search: SearchResults) -> Iterator[Section]:
    yield Section("", [], {"history": search_figures.history(search)} if search.record.trials else {})
    if search.record.trials:
        drawn = {"importance": search_figures.importance(search)} if len(search.importance) else {}
        note = (
            "A bar is the share of the trials' ranking that a setting explains, after the clearer settings are "
            "accounted for. A setting with no effect passes its line in only 1 search of 20. This holds only within "
            "the ranges searched, and pruned trials rank last."
        )
        notes = [note if drawn else what_matters(search)]
        yield Section("Which settings matter", notes, drawn | {"slices": search_figures.slices(search)})
    note = f"Every trial has: `{shlex.join(search.record.overrides)}`"
    yield Section("Trials", [note], tables=list(tables.trial_tables(search)))


def sections_of(study: Results) -> list[Section]:
    """The page's sections. The first holds only the figure that stands beside the answer."""
    return list(_search_sections(study) if isinstance(study, SearchResults) else _ablation_sections(study))


def _marked(sentence: str) -> Markup:
    """Names in bold and commands as code. Everything else stays text."""
    text = re.sub("“(.*?)”", r'<b class="name">\1</b>', str(escape(sentence)))
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", text))


def _drawn(figure: Figure, suffix: str, **settings: Any) -> bytes:
    if layout := figure.get_layout_engine():  # once for all formats. Left to `savefig`, it would draw twice
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(drawn := io.BytesIO(), format=suffix, dpi=_DOTS_AN_INCH, **settings)
    return drawn.getvalue()


def _for_phone(figure: Figure) -> bytes:
    """Stack its panels. If a wide figure were only scaled down, its text would be four pixels high."""
    return _drawn(in_column(figure, tallest=math.inf), "svg")


def _for_paper(figure: Figure, titles: bool) -> bytes:
    """The PDF keeps its title in its properties even if it shows none."""
    return _drawn(in_column(figure, titles), "pdf", metadata={"Title": ". ".join(heading_of(figure))})


def _table_files(study: Results, sections: Sequence[Section]) -> dict[str, bytes]:
    files = {f"tables/{name}.csv": as_csv(frame) for name, frame in all_frames(study).items()}
    taken = Counter[str]()
    for section in sections:
        for table in section.tables:
            name = re.sub(r"\W+", "_", (table.name or section.title).lower(), flags=re.ASCII)[:100]
            taken[name] += 1
            name += f"_{taken[name]}" if taken[name] > 1 else ""
            label = f"{study.definition.name}-{study.split}-{name}"
            files[f"tables/{name}.tex"] = latex_table(table, study.source, label).encode()
            files[f"tables/{name}.md"] = markdown_table(table, study.source).encode()
    return files


def render(study: Results, formats: Sequence[str], titles: bool = True) -> dict[str, bytes]:
    """Every file by its path in the report's folder. `formats` must include SVG, which the page holds.

    Laying a figure out again takes longer than drawing it, so only a report with PDFs also has layouts for a phone.
    """
    sections, images = sections_of(study), {}
    files = _table_files(study, sections)
    for section in sections:
        for name, figure in section.figures.items():
            # In this order, since a phone's and a paper's layouts change the figure.
            drawn = {suffix: _drawn(figure, suffix) for suffix in formats if suffix != "pdf"}
            is_narrow, on_phone = figure.get_figwidth() <= NARROW, b""
            if "pdf" in formats:
                on_phone = b"" if is_narrow else _for_phone(figure)
                drawn["pdf"] = _for_paper(figure, titles)
            files |= {f"figures/{name}.{suffix}": drawn[suffix] for suffix in formats}
            images[name] = is_narrow, *(base64.b64encode(image).decode() for image in (drawn["svg"], on_phone))
    loader = jinja2.PackageLoader("dota_draft.studies.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"marked": _marked, "capitalised": capitalised}
    script = environment.get_template("page.js").render()
    page = environment.get_template("page.html").render(
        study=study,
        summary=summary_of(study),
        sections=sections,
        images=images,
        heading_of=heading_of,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        confirmation_page=confirmation_page(study),
        formats=listed([suffix.upper() for suffix in formats]),
        fingerprint=fingerprint(study),
    )
    return files | {PAGE: page.encode()}
