"""Searching for runs: in MLflow's tables where its database is at hand, and otherwise through its server.

Its client takes over a second to import, and loads the whole of every run that it finds.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, column, select, table, text

from dota_draft.store.record import RunRecord, Status
from dota_draft.upgrades import LATEST_SETTING, READ_TO_UPGRADE_SETTINGS, upgraded_run, upgraded_settings

if TYPE_CHECKING:
    from dota_draft.store.library import MlflowClient, entities

_RUNS = table(
    "runs",
    *map(column, ("run_uuid", "name", "status", "start_time", "artifact_uri", "lifecycle_stage", "experiment_id")),
)
_PARAMS, _TAGS = (table(name, *map(column, ("run_uuid", "key", "value"))) for name in ("params", "tags"))
_METRICS = table("latest_metrics", *map(column, ("run_uuid", "key", "value", "step", "is_nan")))


@dataclass(frozen=True)
class Search:
    """For the runs that meet every condition. Its values are never users' text."""

    experiment_id: str
    status: Status | None = None
    deleted: bool = False
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each has one of its values
    ids: Sequence[str] = ()  # none stands for any
    only: Collection[str] | None = None  # the parameters, tags and metrics to read, if not all


@dataclass(slots=True)
class StoredRun:
    """As MLflow holds it."""

    id: str
    name: str
    status: Status
    start_time: int  # Unix milliseconds
    artifact_uri: str
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, tuple[int, float]] = field(default_factory=dict)  # the last step and its value

    @classmethod
    def of(cls, run: "entities.Run") -> "StoredRun":
        info, data = run.info, run.data
        last = {point.key: (point.step, point.value) for point in data.to_proto().metrics}
        return cls(
            info.run_id, info.run_name, info.status, info.start_time, info.artifact_uri, data.params, data.tags, last
        )

    def record(self, only: Collection[str] | None = None) -> RunRecord:
        last = self.metrics if only is None else {name: self.metrics[name] for name in only if name in self.metrics}
        metrics = {name: value for name, (_, value) in last.items() if not math.isnan(value)}
        curves = {name for name, (step, _) in last.items() if step}
        if only is None:
            params, tags = upgraded_run(self.params, self.tags, metrics)
        else:
            upgraded = upgraded_settings(self.params, self.tags)
            params = {name: upgraded[name] for name in only if name in upgraded}
            tags = {name: self.tags[name] for name in only if name in self.tags}
        started = self.start_time / 1000
        return RunRecord(self.id, self.name, self.status, started, metrics, curves, params, tags, self.artifact_uri)


def in_database(engine: Engine, search: Search) -> Iterable[StoredRun]:
    conditions = [
        _RUNS.c.experiment_id == int(search.experiment_id),
        _RUNS.c.lifecycle_stage == ("deleted" if search.deleted else "active"),
    ]
    if search.status:
        conditions.append(_RUNS.c.status == search.status)
    if search.ids:
        conditions.append(_RUNS.c.run_uuid.in_(search.ids))
    for name, values in search.tags.items():
        tagged = select(_TAGS.c.run_uuid).where(_TAGS.c.key == name, _TAGS.c.value.in_(values))
        conditions.append(_RUNS.c.run_uuid.in_(tagged))
    heads = select(*_RUNS.c["run_uuid", "name", "status", "start_time", "artifact_uri"]).where(*conditions)
    with engine.connect() as connection:
        # The runs come first, so one that is FINISHED has all that it stored.
        runs = {row[0]: StoredRun(*row) for row in connection.execute(heads).all()}
        if search.only is None:
            _fill(connection, runs, None)
        else:
            _fill(connection, runs, [*search.only, LATEST_SETTING])
            older = {run.id: run for run in runs.values() if LATEST_SETTING not in run.params}
            _fill(connection, older, READ_TO_UPGRADE_SETTINGS)
    return runs.values()


def _fill(connection: Connection, runs: Mapping[str, StoredRun], names: Sequence[str] | None) -> None:
    """Give the runs their parameters, tags and metrics of those names, or all of them."""
    for batch in in_batches(list(runs)):
        parts = [select(part).where(part.c.run_uuid.in_(batch)) for part in (_PARAMS, _TAGS, _METRICS)]
        if names is not None:
            parts = [part.where(column("key").in_(names)) for part in parts]
        params, tags, metrics = (connection.execute(part).all() for part in parts)
        for run_id, name, value in params:
            runs[run_id].params[name] = value
        for run_id, name, value in tags:
            runs[run_id].tags[name] = value
        for run_id, name, value, step, is_nan in metrics:
            runs[run_id].metrics[name] = step, math.nan if is_nan else value


def experiment_tags(engine: Engine, experiment_id: str) -> dict[str, str]:
    query = text("SELECT * FROM experiment_tags WHERE experiment_id = :id")
    with engine.connect() as connection:
        return {tag.key: tag.value for tag in connection.execute(query, {"id": int(experiment_id)})}


def on_server(client: "MlflowClient", search: Search) -> Iterable[StoredRun]:
    """A server sends whole runs, whatever `only` says."""
    from dota_draft.store.library import entities

    common = [f"attributes.status = '{search.status}'"] if search.status else []
    common += [f"attributes.run_id IN ({', '.join(map(repr, search.ids))})"] if search.ids else []
    view = entities.ViewType.DELETED_ONLY if search.deleted else entities.ViewType.ACTIVE_ONLY
    for values in product(*search.tags.values()):  # its filters take one value of a tag
        tagged = [f"tags.`{name}` = '{value}'" for name, value in zip(search.tags, values, strict=True)]
        condition, token = " and ".join([*tagged, *common]), None
        while True:
            page = client.search_runs([search.experiment_id], condition, view, page_token=token)
            yield from map(StoredRun.of, page)
            if not (token := page.token):
                break


def in_batches(values: Sequence[str], size: int = 500) -> Iterator[Sequence[str]]:
    """The values in batches, since a query can hold only so many."""
    return (values[start : start + size] for start in range(0, len(values), size))
