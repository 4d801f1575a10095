"""The format of an exported study: gzipped JSON that holds records and no models, so nothing in it is run or unpacked.

It may be a stranger's. Whatever names a file or reaches a query is held to a pattern here.
"""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, StringConstraints, ValidationError, model_validator

from dota_draft.errors import UserError
from dota_draft.studies.definition import MAX_RUNS
from dota_draft.studies.record import AblationRecord, SearchRecord
from dota_draft.terminal import printable
from dota_draft.upgrades import upgraded_study
from dota_draft.words import section_of

SUFFIX = ".study.json.gz"
MAX_BYTES = 200_000_000  # unzipped
MAX_ARMS = 500
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
RECORD_PATH = rf"({_NAME}/){{0,6}}{_NAME}\.json"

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

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        def diagnostics_of(run_id: str) -> dict[str, str]:
            params = stored["runs"].get(run_id, {"params": {}})["params"]
            return {key.partition(".")[2]: text for key, text in params.items() if section_of(key) == "diagnostics"}

        with suppress(AttributeError, KeyError, StopIteration, TypeError):  # validation names what is amiss
            return stored | {"record": upgraded_study(stored["record"], diagnostics_of, read_json=lambda *_: None)}
        return stored

    def packed(self) -> bytes:
        contents = self.model_dump_json().encode()
        if len(contents) > MAX_BYTES:
            raise UserError(f"The study's records are over {MAX_BYTES:,} bytes, too many for one file. Zip its home.")
        return gzip.compress(contents, compresslevel=6, mtime=0)


def _check_record(record: AblationRecord | SearchRecord) -> None:
    names, runs = list(record.snapshots), record.trials if isinstance(record, SearchRecord) else record.cells
    if isinstance(record, AblationRecord):
        eval_sets = [cell.eval_set for cell in record.cells]
        names += [arm.snapshot for arm in record.arms]
        names += [name for eval_set in eval_sets for name in (eval_set.snapshot, eval_set.split)]
    if len(runs) > MAX_RUNS or len(getattr(record, "arms", ())) > MAX_ARMS:
        raise UserError(f"It has over {MAX_RUNS:,} runs or {MAX_ARMS} arms, too many for an exported study.")
    if bad := [name for name in names if not re.fullmatch(_NAME, name)]:  # a record's path is made of them
        raise UserError(f"{bad[0]!r:.80} cannot name a snapshot or a split.")


def read_study_file(path: Path) -> StudyFile:
    remedy = "Ask for the file that `dota-draft export STUDY` writes."
    if not path.is_file():
        raise UserError(f"There is no file {path}. {remedy}")
    try:
        with gzip.open(path) as file:
            contents = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is damaged, or is not an exported study. {remedy}") from None
    if len(contents) > MAX_BYTES:
        raise UserError(f"{path} unzips to over {MAX_BYTES:,} bytes, too many for a study.")
    try:
        shared = StudyFile.model_validate_json(contents)
        _check_record(shared.record)
        return shared
    except UserError as error:
        raise UserError(f"{path}: {printable(str(error))[:300]}") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        if problem["loc"][-1:] == ("format",):
            raise UserError(f"{path} was exported by a newer dota-draft. Upgrade to read it.") from None
        where = ".".join(map(str, problem["loc"]))
        raise UserError(
            f"{path} is not an exported study ({where!r:.120}: {problem['msg']!r:.120}). {remedy}"
        ) from None
