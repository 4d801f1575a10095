"""The page of a report, and the figures and tables beside it."""

import base64
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup, escape

from dota_draft.evaluation.frames import capitalised
from dota_draft.studies.report.contents import Results, all_frames, fingerprint, sections_of, summary_of
from dota_draft.studies.report.files import PAGE, as_csv
from dota_draft.words import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_AN_INCH = 150


def _marked(sentence: str) -> Markup:
    """Names in bold and commands as code. Everything else stays text."""
    text = re.sub("“(.*?)”", r'<b class="name">\1</b>', str(escape(sentence)))
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", text))


def _drawn(figure: "Figure", suffix: str) -> bytes:
    figure.savefig(drawn := io.BytesIO(), format=suffix, dpi=_DOTS_AN_INCH)
    figure.set_layout_engine(None)  # laid out once, for all formats
    return drawn.getvalue()


def render(study: Results, formats: Sequence[str]) -> dict[str, bytes]:
    """Every file by its path in the report's folder. `formats` must include SVG, which the page holds."""
    files = {f"tables/{name}.csv": as_csv(frame) for name, frame in all_frames(study).items()}
    sections, images = sections_of(study), {}
    for section in sections:
        for name, figure in section.figures.items():
            files |= {f"figures/{name}.{suffix}": _drawn(figure, suffix) for suffix in formats}
            images[name] = base64.b64encode(files[f"figures/{name}.svg"]).decode()
    loader = jinja2.PackageLoader("dota_draft.studies.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"marked": _marked, "capitalised": capitalised}
    page = environment.get_template("page.html").render(
        study=study,
        summary=summary_of(study),
        sections=sections,
        images=images,
        formats=listed([suffix.upper() for suffix in formats]),
        fingerprint=fingerprint(study),
    )
    return files | {PAGE: page.encode()}
