"""From the paths that a user gives to open streams: folders, globs, gzip and zip."""

import glob
import gzip
import io
import json
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from dota_draft.errors import UserError
from dota_draft.ingest.rejects import rejected_folder

WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".db", ".sqlite", ".sqlite3", *WORKBOOKS)
MAX_EXPANSION = 200  # real match files shrink 4 to 20 times
ALWAYS_ALLOWED = 32 << 20  # bytes that any file may expand to


def read_line(text: IO[str], limit: int) -> str:
    line = text.readline(limit + 1)
    if len(line) > limit:
        raise UserError(f"a line has over {limit:,} characters. Write one match per line.")
    return line


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_ALLOWED, MAX_EXPANSION * packed):
        raise UserError(f"it expands to over {MAX_EXPANSION} times its size. If that is right, unpack it first.")


@dataclass(frozen=True)
class File:
    name: str
    path: Path
    member: str | None  # inside a zip
    size: int  # bytes on disk
    named: bool  # by the user, and not just found in a folder or an archive

    @property
    def suffix(self) -> str:
        return _suffix(self.name)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The unpacked bytes."""
        try:
            with self._stored() as stored:
                packed = cast(io.BufferedReader, stored).peek(2)[:2] == b"\x1f\x8b"
                if not packed and not self.member:
                    yield cast(io.BufferedReader, stored)
                    return
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if packed else stored
                yield io.BufferedReader(_Bounded(stream, self.size), 1 << 20)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise UserError(f"the archive is damaged or cut short ({error}). Download or pack it again.") from None

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """UTF-8, or UTF-16 as PowerShell and Excel write it."""
        with self.open() as stream:
            yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A plain file with the unpacked bytes, for the readers that jump about in it."""
        with self.open() as stream:
            if stream.seekable():
                yield self.path
                return
            with tempfile.TemporaryDirectory() as folder:
                with (path := Path(folder) / "unpacked").open("wb") as file:
                    shutil.copyfileobj(stream, file)
                yield path

    def _stored(self) -> IO[bytes]:
        if not self.member:
            return self.path.open("rb")
        try:
            with zipfile.ZipFile(self.path) as archive:  # the member keeps the file open
                return archive.open(self.member)
        except (RuntimeError, ValueError, OSError):
            raise UserError("it is encrypted, damaged or packed in an unsupported way. Unpack it first.") from None


class _Bounded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], packed: int) -> None:
        self.stream, self.packed, self.unpacked = stream, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.stream.read(len(buffer))
        self.unpacked += len(data)
        check_expansion(self.unpacked, self.packed)
        buffer[: len(data)] = data
        return len(data)


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _holds_matches(relative: PurePath, suffixes: Sequence[str]) -> bool:
    hidden = any(name.startswith((".", "__MACOSX", "~$", "Thumbs.db")) and name != ".." for name in relative.parts)
    return not hidden and _suffix(relative.name) in suffixes


def _paths(pattern: str) -> list[Path]:
    literal = Path(pattern).expanduser()
    if literal.is_file():
        return [literal]
    if literal.exists() and not literal.is_dir():
        raise UserError(f"'{pattern}' is a pipe or a device, and cannot be read twice. Save it as a file.")
    found = [literal] if literal.exists() else [Path(name) for name in glob.glob(str(literal), recursive=True)]  # noqa: PTH207
    if not found:
        raise UserError(f"No file or folder matches '{pattern}'.")
    # Ingesting those rows would bring them back without the values that they were dropped for.
    rejected = rejected_folder()
    files = [
        file
        for path in sorted(found)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file()
        and file.parent.resolve() != rejected
        and _holds_matches(file.relative_to(path if path.is_dir() else path.parent), (*SUFFIXES, ".zip"))
    ]
    if not files:
        raise UserError(f"'{pattern}' holds no {', '.join(SUFFIXES)} or .zip file.")
    return files


def _members(path: Path) -> list[File]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if _holds_matches(PurePath(entry.filename), SUFFIXES)]
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{path}: the archive is damaged or cut short ({error}). Download or pack it again.") from None
    if not entries:
        raise UserError(f"{path} holds no {', '.join(SUFFIXES)} file.")
    size = path.stat().st_size
    return [
        File(_printable(f"{path}/{entry.filename}"), path, entry.filename, min(entry.compress_size, size), False)
        for entry in entries
    ]


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()  # a path need not be valid Unicode


def find_files(patterns: Sequence[str]) -> list[File]:
    """Every file and zip member once, however many patterns name it."""
    named, files = {Path(pattern).expanduser() for pattern in patterns}, []
    for path in {path.resolve(): path for pattern in patterns for path in _paths(pattern)}.values():
        if path.suffix.lower() == ".zip":
            files += _members(path)
        else:
            files.append(File(_printable(str(path)), path, None, path.stat().st_size, path in named))
    return files
