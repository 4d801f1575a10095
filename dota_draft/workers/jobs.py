"""One run to train, and how it ended."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, redact
from dota_draft.tracking.arm import Arm, OnEpoch, train_arm
from dota_draft.tracking.run import Stopped
from dota_draft.tracking.store import open_store

RETRIES = 2  # of a job whose worker died. It carries on in the same run


class Crashed(Exception):
    """Stands for an unforeseen error, which might neither pickle nor be fit to print."""


@dataclass(frozen=True)
class Job:
    number: int  # of the cell or trial
    arm: Arm
    tags: Mapping[str, str] = field(default_factory=dict)
    on_epoch: OnEpoch | None = None  # pickled for a worker
    reuse: bool = True

    def pack(self) -> bytes:
        """Without its matches, which each worker gets once for all of its jobs."""
        return pickle.dumps((replace(self, arm=replace(self.arm, snapshot=None)), self.arm.key))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Outcome:
    job: Job
    run_id: str | None  # of the finished run
    error: Exception | None
    seconds: float
    at_once: int  # how many jobs run at a time, for estimates of the time left

    @property
    def reason(self) -> str | None:
        return None if self.error is None else redact(str(self.error))[:500]


def attempt(job: Job) -> str | Exception:
    """The finished run's id, or why there is none."""
    try:
        open_store(patient=True)
        return train_arm(job.arm, job.reuse, job.tags, job.on_epoch).run_id
    except (UserError, Stopped) as error:
        return error
    except OSError as error:
        return OSError(redact(str(error)))
    except Exception as error:
        return Crashed(redact(f"{type(error).__name__}: {error}"))


def attempt_packed(packed: bytes, snapshot: Snapshot) -> str | Exception:
    job, key = pickle.loads(packed)
    job = replace(job, arm=replace(job.arm, snapshot=snapshot))
    if job.arm.key != key:
        return OSError("A worker's code differs from this command's. Give both the same version, and start again.")
    return attempt(job)
