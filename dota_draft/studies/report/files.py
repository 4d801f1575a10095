"""The files of a report's folder. It lists those that it wrote, and never removes or overwrites any other."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from dota_draft.home import home, replacing
from dota_draft.ingest.values import as_text, defused
from dota_draft.store.client import open_store
from dota_draft.terminal import note
from dota_draft.upgrades import unlisted_report_files

PAGE = "report.html"
TEST_FOLDER = "test"  # inside a study's own, for its report on the test split
_LISTING = ".written.json"  # the hash of each file, by its path in the folder


def as_csv(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Numbers stay numbers."""
    lists = [("[" + as_text(column) + "]").alias(column.name) for column in frame if column.dtype == pl.List]
    safe = frame.with_columns(lists).with_columns(defused(pl.col(pl.String)))
    safe.columns = pl.select(defused(pl.lit(pl.Series(safe.columns)))).to_series().to_list()
    return safe.write_csv().encode()


def _hash(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _files(folder: Path) -> dict[str, Path]:
    paths = [folder / PAGE, *folder.glob("figures/*"), *folder.glob("tables/*")]
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def own_files(folder: Path) -> dict[str, Path]:
    """The files that the last report wrote and that nobody has changed since, by their paths in the folder."""
    try:
        listed = json.loads((folder / _LISTING).read_bytes())
    except (FileNotFoundError, ValueError):
        return {path.relative_to(folder).as_posix(): path for path in unlisted_report_files(folder)}
    present = {name: path for name, path in _files(folder).items() if name in listed}
    return {name: path for name, path in present.items() if _hash(path.read_bytes()) == listed[name]}


def report_folder(name: str, split: str = "val") -> Path:
    return home() / "reports" / name / (TEST_FOLDER if split == "test" else "")


def shows(folder: Path, mark: str) -> bool:
    """Whether a report's own page is there, and holds that fingerprint or parent run's id."""
    return PAGE in own_files(folder) and mark.encode() in (folder / PAGE).read_bytes()


def remove_report(folder: Path) -> None:
    for path in own_files(folder).values():  # the page goes first
        path.unlink()
    (folder / _LISTING).unlink(missing_ok=True)


def remove_reports(study_ids: Sequence[str]) -> None:
    """Remove those studies' reports, unless a later study of the same name has taken over the folder."""
    for study in open_store().runs_by_id(study_ids).values() if study_ids else ():
        for folder in (report_folder(study.study, "test"), report_folder(study.study)):
            if shows(folder, study.id):
                remove_report(folder)
                for empty in (folder / "figures", folder / "tables", folder, report_folder(study.study)):
                    if empty.is_dir() and not any(empty.iterdir()):
                        empty.rmdir()


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.stem}.yours{number}{path.suffix}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    note(f"{path} is your own or was edited, so it is kept as {kept.name}")


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, by their paths in the folder, in place of the last report's."""
    remove_report(folder)
    for name in files:
        if (folder / name).exists():
            _set_aside(folder / name)
    listing = json.dumps({name: _hash(contents) for name, contents in files.items()}).encode()
    others = {name: contents for name, contents in files.items() if name != PAGE}
    # The listing is enough to clean up an interrupted report. If the page exists, so do all of its files.
    for name, contents in {_LISTING: listing, **others, PAGE: files[PAGE]}.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(contents)
