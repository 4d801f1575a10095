"""Stopping weak trials. Each trial reports to Optuna's storage itself, from whichever worker trains it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

import optuna
from optuna.exceptions import OptunaError
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.caller import silenced
from dota_draft.errors import redact
from dota_draft.store.client import Store, StoreFailed, open_store
from dota_draft.store.lifecycle import Stopped
from dota_draft.store.paths import runs_folder, sqlite_url

STORAGE_VARIABLE = "DOTA_DRAFT_OPTUNA_STORAGE"
CURVE = "curve/log_loss/objective"
STAGES = 10  # trials differ in length, so they are compared at each tenth of their own schedule
FIRST_PRUNED_STAGE = 4  # any earlier, a high learning rate looks worse than it is


def storage_url() -> str:
    return os.environ.get(STORAGE_VARIABLE) or sqlite_url(runs_folder() / "optuna.db")


@contextmanager
def storage_errors(url: str, *others: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (OptunaError, SQLAlchemyError, *others)
    try:
        with silenced("optuna"):
            yield
    except failures as error:
        reason = str(error.__cause__ or error).splitlines()[0][:300]
        raise StoreFailed(redact(f"Optuna's storage at {url} failed: {reason}")) from None


@cache
def _storage(store: Store, url: str) -> optuna.storages.RDBStorage:
    """Once `mlruns/` has been deleted or replaced there is a new store, and so a new connection."""
    return optuna.storages.RDBStorage(url, {"pool_pre_ping": True})  # a connection may idle for a whole trial


def open_study(url: str, name: str) -> optuna.Study:
    pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=FIRST_PRUNED_STAGE)
    return optuna.create_study(storage=_storage(open_store(), url), study_name=name, pruner=pruner, load_if_exists=True)


def open_trial(url: str, study: optuna.Study, number: int) -> optuna.Trial:
    storage = _storage(open_store(), url)
    study_id = storage.get_study_id_from_name(study.study_name)
    return optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))


@dataclass
class Watcher:
    """An `OnEpoch` that can be pickled, until it is first called."""

    url: str
    study: str
    number: int
    prune: bool
    started: float  # Unix time: now minus the time that the trial has run, over all interruptions

    @cached_property
    def _trial(self) -> optuna.Trial:
        return open_trial(self.url, open_study(self.url, self.study), self.number)

    @cached_property
    def _reported(self) -> set[int]:
        return set(self._trial.study.trials[self.number].intermediate_values)

    def __call__(self, epoch: int, values: dict[str, float]) -> None:
        with storage_errors(self.url, ImportError):
            self._trial.set_user_attr("seconds", time.time() - self.started)
            if CURVE not in values:  # the objective has none, or the run began outside this search
                return
            epochs = int(values["train/epochs"])
            reached = epoch * STAGES // epochs
            for stage in sorted(set(range(1, reached + 1)) - self._reported):
                self._trial.report(values[CURVE], stage)
                self._reported.add(stage)
            caught_up = reached == max(self._reported, default=0)  # a resumed trial repeats epochs
            if self.prune and caught_up and reached < STAGES and self._trial.should_prune():
                raise Stopped(f"Behind the median trial after epoch {epoch} of {epochs}.")
