"""`dota-draft report`: a terminal summary, one self-contained page, and its figures and tables as files."""

import base64
import hashlib
import io
from pathlib import Path

import jinja2

from dota_draft.home import home
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.report import findings, sections
from dota_draft.studies.report.files import PAGE, as_csv, replace_report
from dota_draft.studies.trials import SearchResults
from dota_draft.terminal import note, print_table
from dota_draft.tracking.store import open_store, store_errors

FORMATS = ("png", "svg", "pdf")
_FRAMES = {
    AblationResults: ("leaderboard", "effects", "gains", "scores", "curves", "calibration", "advice"),
    SearchResults: ("trials", "importance"),
}
Results = AblationResults | SearchResults


def _sentences(study: Results) -> tuple[list[str], list[str]]:
    if isinstance(study, AblationResults):
        return findings.ablation_findings(study), findings.ablation_cautions(study)
    return findings.search_findings(study), findings.search_cautions(study)


def print_summary(study: Results) -> None:
    print(f"\n{study.definition.name}: {study.definition.question}".removesuffix(": "))
    print(f"Validation split of {', '.join(study.record.snapshots.values())}")
    if isinstance(study, AblationResults):
        tables = [*sections.leaderboard_tables(study), *sections.effect_tables(study)]
    else:
        tables = [sections.trial_table(study)]
    for table in tables:
        print_table(table.title, table.header, table.rows, table.text_columns)
    for heading, sentences in zip(("Findings", "Cautions"), _sentences(study), strict=True):
        if sentences:
            print("\n- ".join([f"\n{heading}", *sentences]), flush=True)


def _fingerprint(study: Results) -> str:
    """Equal for two reports of the same runs, judged the same way."""
    state = study.snapshot if isinstance(study, AblationResults) else study.finished
    contents = (
        study.parent_id,
        study.changes,
        state,
        study.record.model_dump_json(exclude={"command"}),
        _sentences(study),
    )
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def _files(study: Results) -> dict[str, bytes]:
    files = {f"tables/{name}.csv": as_csv(getattr(study, name)) for name in _FRAMES[type(study)]}
    parts = list(
        sections.ablation_sections(study) if isinstance(study, AblationResults) else sections.search_sections(study)
    )
    images = {}
    for name, figure in (item for section in parts for item in section.figures.items()):
        for suffix in FORMATS:
            figure.savefig(drawn := io.BytesIO(), format=suffix, dpi=130)
            files[f"figures/{name}.{suffix}"] = drawn.getvalue()
            figure.set_layout_engine(None)  # laid out once, for all formats
        images[name] = base64.b64encode(files[f"figures/{name}.svg"]).decode()
    loader = jinja2.PackageLoader("dota_draft.studies.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    found, cautions = _sentences(study)
    page = environment.get_template("page.html").render(
        study=study, findings=found, cautions=cautions, sections=parts, images=images, fingerprint=_fingerprint(study)
    )
    return files | {PAGE: page.encode()}


def write_report(study: Results, rebuild: bool = True) -> Path:
    """Without `rebuild`, a page that already shows these results is kept."""
    store, folder = open_store(), home() / "reports" / study.definition.name
    with store.lock(f"report-{study.definition.name}"):
        if rebuild or not (folder / PAGE).exists() or _fingerprint(study).encode() not in (folder / PAGE).read_bytes():
            note("Drawing the report")
            replace_report(folder, _files(study))
        if study.parent_id:
            variant = hashlib.sha256(repr(study.changes).encode()).hexdigest()[:8]
            stored = f"variants/{variant}/{PAGE}" if study.changes else PAGE
            with store_errors():
                store.write(study.parent_id, stored, (folder / PAGE).read_bytes())
    return folder / PAGE
