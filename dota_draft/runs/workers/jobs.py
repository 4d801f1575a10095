"""Running one job, here or in another process, and how it ended."""

import io
import pickle
from collections.abc import Callable
from dataclasses import asdict, dataclass

import cloudpickle

from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, redact
from dota_draft.named_code import adopt, made_here, target_names
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.stages import Job, run_job
from dota_draft.store.client import open_store
from dota_draft.store.lifecycle import Stopped

RETRIES = 2  # of a job whose worker died. It carries on in the same run
_same_code: set[str] = set()  # versions checked in this worker. Running the user's code may change its globals since


class Crashed(Exception):
    """Replaces an unforeseen error, which might be impossible to pickle or unsafe to print."""


@dataclass(frozen=True)
class JobResult:
    job: Job
    run_id: str | None  # of the finished run
    error: Exception | None
    seconds: float = 0.0
    at_once: int = 1  # how many jobs run at a time, for estimates of the time left

    @property
    def reason(self) -> str | None:
        return None if self.error is None else redact(str(self.error))[:500]


def attempt(job: Job, evaluator: Evaluator) -> str | Exception:
    """The finished run's id, or why there is none."""
    try:
        open_store(patient=True)
        return run_job(job, evaluator)
    except (UserError, Stopped) as error:
        return error
    except OSError as error:
        return OSError(redact(str(error)))
    except Exception as error:
        return Crashed(redact(f"{type(error).__name__}: {error}"))


class _JobPickler(cloudpickle.Pickler):
    """A snapshot goes by name, since each worker gets it once for all of its jobs. A notebook's code goes whole."""

    def persistent_id(self, thing: object) -> str | None:
        return thing.manifest.name if isinstance(thing, Snapshot) else None


def pickled(job: Job) -> bytes:
    names = target_names([asdict(job.cell.config), *(measurement.node for measurement in job.wanted)])
    payload = io.BytesIO()
    try:
        _JobPickler(payload).dump((made_here(names), job))
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(f"Your code cannot be sent to a worker ({error}). Add workers=1.") from None
    return payload.getvalue()


def attempt_pickled(payload: bytes, snapshot: Callable[[str], Snapshot], evaluator: Evaluator) -> str | Exception:
    class JobUnpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Snapshot:
            return snapshot(name)

    try:
        own_code, job = JobUnpickler(io.BytesIO(payload)).load()
        adopt(own_code)
        # A copy of the cell works its version out again.
        is_same = job.cell.code_version in _same_code or job.cell.changed().code_version == job.cell.code_version
    except Exception as error:  # no other job would fare better
        return OSError(redact(f"A worker cannot load the run: {error}"))
    if not is_same:
        return OSError("A worker's code differs from this command's. Give both the same version, and start again.")
    _same_code.add(job.cell.code_version)
    return attempt(job, evaluator)
