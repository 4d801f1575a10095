"""From the paths that a user gives to open streams: folders, globs, gzip and zip."""

import glob
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from dota_draft.errors import UserError

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
MAX_EXPANSION = 200  # real match files shrink 4 to 20 times
ALWAYS_ALLOWED = 32 << 20  # bytes that any file may expand to


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put a source's name before any mistake found in it."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None  # inside a zip
    size: int  # bytes on disk

    @property
    def name(self) -> str:
        name = f"{self.path}/{self.member}" if self.member else str(self.path)
        return name.encode(errors="replace").decode()  # a path need not be valid Unicode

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
                yield io.BufferedReader(_Bounded(stream, max(ALWAYS_ALLOWED, MAX_EXPANSION * self.size)), 1 << 20)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise UserError(f"the archive is damaged or cut short ({error}). Download or pack it again.") from None

    def _stored(self) -> IO[bytes]:
        if not self.member:
            return self.path.open("rb")
        try:
            with zipfile.ZipFile(self.path) as archive:  # the member keeps the file open
                return archive.open(self.member)
        except (RuntimeError, ValueError, OSError):
            raise UserError("it is encrypted, damaged or packed in an unsupported way. Unpack it first.") from None


class _Bounded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self.stream, self.left = stream, limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.stream.read(len(buffer))
        self.left -= len(data)
        if self.left < 0:
            raise UserError(f"it expands to over {MAX_EXPANSION} times its size. If that is right, unpack it first.")
        buffer[: len(data)] = data
        return len(data)


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _holds_matches(relative: PurePath, suffixes: Sequence[str]) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in relative.parts)
    return not hidden and _suffix(relative.name) in suffixes


def _files(pattern: str) -> list[Path]:
    literal = Path(pattern).expanduser()
    if literal.exists() and not literal.is_dir():
        return [literal]
    found = [literal] if literal.exists() else [Path(name) for name in glob.glob(str(literal), recursive=True)]  # noqa: PTH207
    if not found:
        raise UserError(f"No file or folder matches '{pattern}'.")
    files = [
        file
        for path in sorted(found)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file()
        and _holds_matches(file.relative_to(path if path.is_dir() else path.parent), (*SUFFIXES, ".zip"))
    ]
    if not files:
        raise UserError(f"'{pattern}' holds no {', '.join(SUFFIXES)} or .zip file.")
    return files


def _members(path: Path) -> list[Source]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if _holds_matches(PurePath(entry.filename), SUFFIXES)]
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{path}: the archive is damaged or cut short ({error}). Download or pack it again.") from None
    if not entries:
        raise UserError(f"{path} holds no {', '.join(SUFFIXES)} file.")
    return [Source(path, entry.filename, min(entry.compress_size, path.stat().st_size)) for entry in entries]


def find_sources(patterns: Sequence[str]) -> list[Source]:
    """Every file and zip member once, however many patterns name it."""
    paths = {path.resolve(): path for pattern in patterns for path in _files(pattern)}.values()
    return [
        source
        for path in paths
        for source in (_members(path) if path.suffix.lower() == ".zip" else [Source(path, None, path.stat().st_size)])
    ]
