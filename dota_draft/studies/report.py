"""`dota-draft report`: a terminal summary, one self-contained page, and its figures and tables as files."""

import base64
import hashlib
import io
import shutil
from pathlib import Path

import jinja2
import polars as pl

from dota_draft.home import home, replacing
from dota_draft.ingest.values import as_text, defused
from dota_draft.studies import findings, sections
from dota_draft.studies.frames import AblationResults
from dota_draft.studies.trials import SearchResults
from dota_draft.terminal import note, print_table
from dota_draft.tracking.store import open_store, store_errors

PAGE = "report.html"
FORMATS = ("png", "svg", "pdf")
_FRAMES = {
    AblationResults: ("leaderboard", "effects", "gains", "scores", "curves", "calibration", "advice"),
    SearchResults: ("trials", "importance"),
}
Results = AblationResults | SearchResults


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Numbers stay numbers."""
    lists = [("[" + as_text(column) + "]").alias(column.name) for column in frame if column.dtype == pl.List]
    safe = frame.with_columns(lists).with_columns(defused(pl.col(pl.String)))
    safe.columns = pl.select(defused(pl.lit(pl.Series(safe.columns)))).to_series().to_list()
    path.write_bytes(safe.write_csv().encode())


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
    contents = study.parent_id, state, study.record.model_dump_json(exclude={"command"}), _sentences(study)
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def _write_page(study: Results, folder: Path) -> None:
    (folder / PAGE).unlink(missing_ok=True)  # it is written last, so that a page implies its files
    for part in ("figures", "tables"):
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(parents=True)
    for name in _FRAMES[type(study)]:
        write_csv(getattr(study, name), folder / "tables" / f"{name}.csv")
    parts = list(
        sections.ablation_sections(study) if isinstance(study, AblationResults) else sections.search_sections(study)
    )
    images = {}
    for name, figure in (item for section in parts for item in section.figures.items()):
        for suffix in FORMATS:
            figure.savefig(drawn := io.BytesIO(), format=suffix, dpi=130)  # its PDF writer would hide a full disk
            (folder / "figures" / f"{name}.{suffix}").write_bytes(drawn.getvalue())
            figure.set_layout_engine(None)  # laid out once, for all formats
        images[name] = base64.b64encode((folder / "figures" / f"{name}.svg").read_bytes()).decode()
    loader = jinja2.PackageLoader("dota_draft.studies", ".")
    template = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(PAGE)
    found, cautions = _sentences(study)
    page = template.render(
        study=study, findings=found, cautions=cautions, sections=parts, images=images, fingerprint=_fingerprint(study)
    )
    with replacing(folder / PAGE) as scratch:
        scratch.write_bytes(page.encode())


def write_report(study: Results, rebuild: bool = True) -> Path:
    """Without `rebuild`, a page that already shows these results is kept."""
    store, folder = open_store(), home() / "reports" / study.definition.name
    with store.lock(f"report-{study.definition.name}"):
        if rebuild or not (folder / PAGE).exists() or _fingerprint(study).encode() not in (folder / PAGE).read_bytes():
            note("Drawing the report")
            _write_page(study, folder)
        if study.parent_id:
            with store_errors():
                store.write(study.parent_id, PAGE, (folder / PAGE).read_bytes())
    return folder / PAGE
