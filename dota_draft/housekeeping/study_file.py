"""The format of an exported study: gzipped JSON that holds records and no models, so nothing in it is run or unpacked.

It may be a stranger's. Whatever names a file or reaches a query is held to a pattern here.
"""

import gzip
import zlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, StringConstraints, ValidationError

from dota_draft.errors import UserError
from dota_draft.studies.definition import MAX_RUNS
from dota_draft.studies.record import AblationRecord, SearchRecord

SUFFIX = ".study.json.gz"
MAX_BYTES = 200_000_000  # unzipped
RECORD_PATH = r"([A-Za-z0-9_][A-Za-z0-9_.-]*/){0,6}[A-Za-z0-9_][A-Za-z0-9_.-]*\.json"

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Key = Annotated[str, StringConstraints(min_length=1, max_length=250)]
Text = Annotated[str, StringConstraints(max_length=6000)]
RecordPath = Annotated[str, StringConstraints(pattern=f"^{RECORD_PATH}$", max_length=250)]
Points = list[tuple[Annotated[int, Field(ge=0, lt=2**31)], float]]  # steps and values


class SharedRun(BaseModel, ser_json_inf_nan="constants"):
    name: Key
    status: Literal["FINISHED", "FAILED", "KILLED"]
    params: Annotated[dict[Key, Text], Field(max_length=1000)]
    tags: Annotated[dict[Key, Text], Field(max_length=1000)]
    metrics: Annotated[dict[Key, Annotated[Points, Field(max_length=100_000)]], Field(max_length=10_000)]
    records: Annotated[dict[RecordPath, JsonValue], Field(max_length=1000)]


class StudyFile(BaseModel):
    format: Literal[1] = 1
    id: RunId  # of its parent run, in the store that made it
    finished: bool
    record: Annotated[AblationRecord | SearchRecord, Field(discriminator="kind")]
    runs: Annotated[dict[RunId, SharedRun], Field(max_length=MAX_RUNS)]

    def packed(self) -> bytes:
        contents = self.model_dump_json().encode()
        if len(contents) > MAX_BYTES:
            raise UserError(f"The study's records are over {MAX_BYTES:,} bytes, too many for one file. Zip its home.")
        return gzip.compress(contents, compresslevel=6, mtime=0)


def read_study_file(path: Path) -> StudyFile:
    advice = "Ask for the file that `dota-draft export STUDY` writes."
    try:
        with gzip.open(path) as file:
            contents = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is damaged, or is not an exported study. {advice}") from None
    if len(contents) > MAX_BYTES:
        raise UserError(f"{path} unzips to over {MAX_BYTES:,} bytes, too many for a study.")
    try:
        return StudyFile.model_validate_json(contents)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        if problem["loc"][-1:] == ("format",):
            raise UserError(f"{path} was exported by a newer dota-draft. Upgrade to read it.") from None
        where = ".".join(map(str, problem["loc"]))
        raise UserError(
            f"{path} is not an exported study ({where!r:.120}: {problem['msg']!r:.120}). {advice}"
        ) from None
