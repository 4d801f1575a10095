"""The one place where studies train anything."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dota_draft.errors import UserError, redact
from dota_draft.tracking.arm import Arm, OnEpoch, train_arm


@dataclass(frozen=True)
class Job:
    number: int  # of the cell or trial
    arm: Arm
    tags: Mapping[str, str]
    on_epoch: OnEpoch | None = None


@dataclass(frozen=True)
class Outcome:
    job: Job
    run_id: str | None  # of the finished run
    error: Exception | None
    seconds: float

    @property
    def reason(self) -> str | None:
        if self.error is None:
            return None
        kind = "" if isinstance(self.error, UserError) else f"{type(self.error).__name__}: "
        return redact(f"{kind}{self.error}")[:500]


def train_jobs(jobs: Iterable[Job]) -> Iterator[Outcome]:
    """Take each job only when it can start, since a search draws it from the outcomes so far.

    A job's own failure is an outcome. The machine's, such as a full disk, would fail the rest too, and is raised.
    """
    for job in jobs:
        started, run_id, error = time.perf_counter(), None, None
        try:
            run_id = train_arm(job.arm, reuse=True, tags=job.tags, on_epoch=job.on_epoch).run_id
        except OSError:
            raise
        except Exception as failure:
            error = failure
        yield Outcome(job, run_id, error, time.perf_counter() - started)
