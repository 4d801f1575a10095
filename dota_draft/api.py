"""`dota_draft.api` is what a script or a notebook calls. Every verb of the command goes through it.

```python
from dota_draft import api

api.ingest("matches.csv", name="july")
run = api.train(arch="set", snapshot="july", epochs=4)
run.metrics["val/log_loss/5v5"]

study = api.ablate({"grid": {"arch": ["linear", "set"]}}, snapshot="july", epochs=4)
study.effects.filter(verdict="differs")
```

Where a function takes `*words` and `**settings`, any key of the command line works, in any of these forms:

- A keyword: `epochs=4`, `init_from=run`.
- A dict, for dotted keys: `diagnostics={"replay": True}`.
- A word, as it is typed: `"arch.width=128"`.
- A class or function, for a config group or a measure: `arch=MyNet`, `measures=["scored", brier]`. A class's keyword
  arguments become its settings, so `train("arch.width=8", arch=MyNet)` works.

A model is a `Run`, the start of a run's id, or a model file. A study to run is a name in `experiments/`, the path of a
YAML file, or a dict of what that file would hold.

Code from a script or a notebook is sent to workers whole, and a script needs no `if __name__ == "__main__"`. A model of
such a class loads only where the class is defined, so move it to a module before you advise with it.

A mistake raises `dota_draft.errors.UserError`. Progress goes to stderr, and files go under the current folder or
`DOTA_DRAFT_HOME`. A call leaves the process's random state, threads, logging, environment and Hydra state as it found
them. MLflow's telemetry is off unless you import MLflow first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from dota_draft.advice_options import Heroes
from dota_draft.caller import restoring_environment
from dota_draft.errors import UserError
from dota_draft.home import groups, write_output
from dota_draft.named_code import name_of
from dota_draft.runs.workers.settings import Workers, workers_for
from dota_draft.store.links import UI_PORT
from dota_draft.words import as_text, as_words, flatten, read_words

if TYPE_CHECKING:
    import polars as pl

    from dota_draft.advisor import Advisor
    from dota_draft.advisor.answer import Advice, Counters, NamedHero
    from dota_draft.advisor.source import ModelNotice
    from dota_draft.advisor.update.report import Update
    from dota_draft.collect.collector import Collected
    from dota_draft.data.snapshot import Manifest
    from dota_draft.ingest.freeze import Ingested
    from dota_draft.models.saved import SavedModel
    from dota_draft.run import Run
    from dota_draft.runs.evaluation import Evaluation
    from dota_draft.store.deleting import Deletion
    from dota_draft.studies.ablation.dry_run import DryRun
    from dota_draft.studies.ablation.results import AblationResults
    from dota_draft.studies.search.results import SearchResults
    from dota_draft.studies.sharing.comparison import Rerun

DEFAULT_MATCHES = 1_000_000  # that `collect` and `update` ask OpenDota for
SIMULATED_MATCHES = 100_000  # that `simulate` writes
PAGE_PORT = 8322

Study = str | Path | Mapping[str, Any]  # a name in experiments/, a YAML file, or what such a file would hold
Model: TypeAlias = "Run | str | Path"  # a run, the start of its id, or a model file
MeasureLike = str | Callable[..., Any]


@restoring_environment()
def ingest(matches: Any, name: str, **options: Any) -> "Ingested":
    """Make the snapshot `name` from a polars or pandas frame, a path, or a list of them.

    The options are those of `dota-draft ingest`, as in `modes="all"`, `since="2026-07-01"`, `columns={"radiant_win":
    "y"}` and `keep=["region"]`.
    """
    from dota_draft.ingest.intake import ingest

    return ingest(matches, name, **options)


@restoring_environment()
def simulate(output: str | Path, matches: int = SIMULATED_MATCHES, seed: int = 0) -> Path:
    """Write simulated matches as a CSV file that `ingest` reads, and return its path.

    Each seed gives the heroes other strengths and matchups.
    """
    from dota_draft.data.simulated_file import write_simulated

    return write_simulated(output, matches, seed)


@restoring_environment()
def collect(
    matches: int = DEFAULT_MATCHES,
    *,
    traces: int = 0,
    lag_hours: int = 4,
    route: str = "explorer",
    max_calls: int | None = None,
    base_url: str | None = None,
    **filters: Any,
) -> "Collected":
    """Fetch matches from OpenDota into the local database. The filters are `modes`, `patch`, `since` and `until`."""
    from dota_draft.collect import collector
    from dota_draft.collect.opendota import connect, stored_key
    from dota_draft.ingest.cohort import Cohort

    request = collector.Request(matches, traces, Cohort.parse(**filters), lag_hours)
    with connect(base_url, stored_key(), max_calls) as opendota:
        return collector.collect(opendota, request, route)


@restoring_environment()
def snapshot(name: str, **filters: Any) -> "Ingested":
    """Make the snapshot `name` from the collected matches. The filters are those of `ingest`."""
    from dota_draft.collect.database import snapshot_collected
    from dota_draft.ingest.cohort import Cohort

    return snapshot_collected(name, Cohort.parse(**filters))


def snapshots() -> list["Manifest"]:
    """Every snapshot, oldest first."""
    from dota_draft.data.snapshot import list_snapshots

    return list_snapshots()


@restoring_environment()
def describe_snapshot(name: str) -> tuple["Manifest", dict[str, Any]]:
    """A snapshot's manifest, and a dict that describes its matches: their patches, ranks, heroes and so on."""
    from dota_draft.data.snapshot import open_snapshot
    from dota_draft.ingest.describe import describe

    stored = open_snapshot(name)
    return stored.manifest, describe(stored)


@restoring_environment()
def train(*words: str, **settings: Any) -> "Run":
    """Train one model, or reuse a finished run with the same settings. `arch` may be an `nn.Module` class."""
    from dota_draft.launch import train_one

    all_words = [*words, *as_words(flatten(_spelt(settings)))]  # here a list is one value
    with _training(all_words) as (workers, others):
        return train_one(others, workers)


@restoring_environment()
def train_grid(*words: str, **settings: Any) -> list["Run"]:
    """`train -m`: a run for every combination of the listed values, as in `arch=["set", "linear"]`."""
    with _training(_words(words, settings), side_by_side=True) as (workers, others):
        from dota_draft.launch import train_grid

        return train_grid(others, workers)


@restoring_environment()
def load_run(run: str) -> "Run":
    """A finished run, by its id or the start of it."""
    from dota_draft.run import Run
    from dota_draft.store.finding import find_run

    return Run(find_run(run))


@restoring_environment()
def evaluate(
    run: Model,
    snapshot: str | None = None,
    split: str = "val",
    measures: MeasureLike | Sequence[MeasureLike] = (),
    by: str | None = None,
    **diagnostics: Any,
) -> "Evaluation":
    """Judge a model on held-out matches, by default the validation split of its own snapshot.

    Further keywords are the keys under `diagnostics`, such as `replay=True`.
    """
    from dota_draft.runs.evaluation import evaluate_model

    listed = [measures] if isinstance(measures, str) or callable(measures) else measures
    names = [name for measure in listed for name in _spelt(measure).split(",")]
    return evaluate_model(_loaded(run), snapshot, split, diagnostics, names, by)


@restoring_environment()
def ablate(study: Study, *words: str, **settings: Any) -> "AblationResults":
    """Train and measure whatever the study lacks. A list of values makes an axis of its grid."""
    with _training(_words(words, settings), side_by_side=True) as (workers, others):
        from dota_draft.studies.ablation import running

        parent_id = running.ablate(_spelt(study), others, workers)
    return _described(parent_id)


@restoring_environment()
def dry_run(study: Study, *words: str, **settings: Any) -> "DryRun":
    """The `cells` that `ablate` would find stored or would train, and its likely `seconds`. Nothing is stored."""
    from dota_draft.studies.ablation.dry_run import dry_run

    with workers_for(_words(words, settings)) as (workers, others):
        return dry_run(_spelt(study), others, workers)


@restoring_environment()
def sweep(study: Study, *words: str, **settings: Any) -> "SearchResults":
    """Search with Optuna until the trials or minutes asked for are reached, and write the winner as a recipe."""
    from dota_draft.studies.search import running

    with _training(_words(words, settings)) as (workers, others):
        parent_id = running.sweep(_spelt(study), others, workers)
    return _described(parent_id)


@restoring_environment()
def confirm(search: str, *words: str, **settings: Any) -> "AblationResults":
    """Compare a search's winner with the untuned arm, on fresh seeds. Settings are those of `ablate`."""
    with _training(_words(words, settings), side_by_side=True) as (workers, others):
        from dota_draft.studies import confirmation

        parent_id = confirmation.confirm(search, others, workers)
    return _described(parent_id)


@restoring_environment()
def load_study(name: str, *words: str, **settings: Any) -> Any:
    """The `AblationResults` or `SearchResults` of the study of that name that ran last.

    It takes the keys of `dota-draft report`. A measure that the study lacks is taken from its saved models.
    `split="test"` reads the test split, and records that.
    """
    from dota_draft.studies import loading

    return loading.load_study(name, *_words(words, settings))


@restoring_environment()
def report(study: "AblationResults | SearchResults", quick: bool = False, titles: bool = True) -> Path:
    """Write a study's page, figures and tables, and return the page's path.

    `quick=True` draws only the SVG figures, and keeps a report that is up to date. `titles=False` leaves the titles out
    of the PDF figures.
    """
    from dota_draft.studies.report.writing import write_report

    return write_report(study, quick, titles)


@restoring_environment()
def update(
    files: Any = None,
    *,
    columns: Sequence[str] = (),
    dates: str | None = None,
    modes: str | None = None,
    matches: int = DEFAULT_MATCHES,
    route: str = "explorer",
    max_calls: int | None = None,
    base_url: str | None = None,
    **settings: Any,
) -> "Update":
    """Build on the advisor's model with new matches, and switch to the result unless it is worse.

    They come from files or a frame, or else from OpenDota. Further keywords are settings for the training.
    """
    from dota_draft.advisor.update.steps import update_from_files, update_from_opendota

    def train_model(words: Sequence[str]) -> "SavedModel":
        from dota_draft.launch import train_one  # slow to import, and not needed when nothing is new

        with workers_for(words) as (workers, others):
            return train_one(others, workers).model

    words = _words((), settings)
    if files is not None:
        return update_from_files(files, {"columns": columns, "dates": dates, "modes": modes}, words, train_model)
    if columns or dates or modes:
        raise UserError("--column, --dates and --modes say how to read files. Give a file, or leave them out.")
    return update_from_opendota(base_url, matches, route, max_calls, words, train_model)


@restoring_environment()
def advise(
    allies: Heroes = (), enemies: Heroes = (), bans: Heroes = (), model: "Model | None" = None, **options: Any
) -> "Advice":
    """Rank the next picks. The options are those of `dota-draft advise`, but `replies` defaults to 0.

    This loads the model at each call. For many questions, keep an `Advisor`.
    """
    return _advisor(model).advise(allies, enemies, bans, **options)


@restoring_environment()
def counters(hero: str | int, model: "Model | None" = None, **options: Any) -> "Counters":
    """How every other hero does against this one and beside it. The options are `rank` and `min_games`."""
    return _advisor(model).counters(hero, **options)


def serve(model: "Model | None" = None, port: int = PAGE_PORT, lan: bool = False) -> None:
    """Serve the advisor's page until Ctrl-C, and print its address. Unless a model is named, it follows updates."""
    from dota_draft.advisor.page.following import Served
    from dota_draft.advisor.page.server import serve

    serve(Served(_advisor(model), follows=model is None), port, lan)


@restoring_environment()
def predict(boards: "pl.DataFrame | str | Path", model: "Model | None" = None) -> "pl.DataFrame":
    """The boards of a frame or a file, with `p_radiant`. A file's other columns come as text.

    The model defaults to the advisor's.
    """
    from dota_draft.advisor.predictions import predict_file, predict_frame

    if isinstance(boards, str | Path):
        return predict_file(_advisor(model).model, Path(boards))
    return predict_frame(_advisor(model).model, boards)


@restoring_environment()
def pin(model: "Model | None" = None) -> tuple[bool, "ModelNotice"]:
    """Make this model the advisor, if one is given. Returns whether the advisor is pinned, and which model it is."""
    from dota_draft.advisor.choice import choose_model
    from dota_draft.advisor.preferences import pin_model, pinned_model
    from dota_draft.advisor.source import ModelNotice

    path = choose_model(_spelt(model))
    notice = ModelNotice.of(_loaded(path).card)
    if model is not None:
        pin_model(path)
    return bool(pinned_model()), notice


def unpin() -> None:
    """Let the best model advise again."""
    from dota_draft.advisor.preferences import pin_model

    pin_model(None)


def pool(heroes: Heroes = (), remove: bool = False, clear: bool = False) -> list["NamedHero"]:
    """Add heroes to the saved pool, or remove them. `clear` empties it first. Returns the pool, by name."""
    from dota_draft.advisor.answer import named
    from dota_draft.advisor.entries import find_heroes
    from dota_draft.advisor.preferences import save_pool, saved_pool

    given, saved = set(find_heroes(heroes)), set() if clear else saved_pool()
    if given or clear:
        save_pool(saved - given if remove else saved | given)
    return sorted(map(named, saved_pool()), key=lambda hero: hero.name)


@restoring_environment()
def link(study: "AblationResults | SearchResults") -> str:
    """The address of exactly the study's runs in the MLflow UI."""
    from dota_draft.store.links import ui_address
    from dota_draft.studies.report.storing import page_of

    return ui_address() + page_of(study)


@restoring_environment()
def runs(*words: str, sort: str = "started", reverse: bool = False, **settings: Any) -> "pl.DataFrame":
    """A row for each run, newest first. Any setting selects runs, and so do `study` and `status`.

    The columns are `id`, `name`, `status`, `started`, `snapshot`, `study`, `simulated`, `advisor` (whether it advises),
    the log losses `scored` and `5v5`, and whatever it is sorted by.
    """
    from dota_draft.advisor.choice import current_advisor
    from dota_draft.store.listing import list_runs

    return list_runs(read_words(_words(words, settings)), sort, reverse, current_advisor())


@restoring_environment()
def studies() -> "pl.DataFrame":
    """A row for each ablation and search. The one that ran last comes first.

    The columns are `id`, `name`, `kind`, `status`, `last_run`, `snapshots`, the number of `runs`, `imported`, the
    `command` that ran it, and its `link` in MLflow.
    """
    from dota_draft.store.listing import list_studies

    return list_studies()


@restoring_environment()
def delete(*things: "Run | str", dry_run: bool = False) -> "Deletion":
    """Delete runs, studies or snapshots for good, without asking. `dry_run=True` only says what would go."""
    from dota_draft.advisor.choice import current_advisor, saying_if_changed
    from dota_draft.advisor.preferences import pin_model, pinned_model
    from dota_draft.store.deleting import delete
    from dota_draft.store.paths import local_model
    from dota_draft.studies.report.files import remove_reports

    def let_go(plan: "Deletion") -> None:
        if pinned_model() in list(map(local_model, plan.runs)):
            pin_model(None)
        remove_reports(plan.studies)

    with nullcontext() if dry_run else saying_if_changed():
        return delete(_spelt(things), dry_run, current_advisor(), bool(pinned_model()), let_go)


@restoring_environment()
def export(thing: Model, output: str | Path = ".") -> tuple[Path, "ModelNotice | None"]:
    """Write a model or a study as one file. Returns its path, and the model's notice, which is None for a study."""
    from dota_draft.advisor.source import ModelNotice
    from dota_draft.store.finding import find_model

    name = _spelt(thing)
    if len(name) < 8 and name in studies()["name"]:  # so short a name may also begin a run's id
        return export_study(name, output), None
    try:
        source = find_model(name)
    except UserError:
        if not any(name == known or study.startswith(name) for study, known in studies()["id", "name"].rows()):
            raise
        return export_study(name, output), None
    card = _loaded(source).card
    # The id comes from the file, which may be a stranger's: only its letters and digits go into a path.
    short = "".join(filter(str.isalnum, card.run_id[:8]))
    return write_output(output, f"dota-draft-{short}.safetensors", source.read_bytes()), ModelNotice.of(card)


@restoring_environment()
def export_study(name: str, output: str | Path = ".") -> Path:
    """Write a study as one file, without its models or matches. `output` is that file, or a folder for it."""
    from dota_draft.studies.sharing.files import export_study

    return export_study(name, output)


@restoring_environment()
def import_study(file: str | Path, name: str | None = None) -> Any:
    """Bring an exported study into the store, and return it as `load_study` does."""
    from dota_draft.studies.sharing.files import import_study

    return _described(import_study(Path(file), name))


@restoring_environment()
def rerun(name: str, *words: str, **settings: Any) -> "Rerun":
    """Train an imported study again on the same matches, and say how far the numbers differ from its sender's."""
    with _training(_words(words, settings), side_by_side=True) as (workers, others):
        from dota_draft.studies.sharing import comparison, rerunning

        original_id, parent_id = rerunning.rerun(name, others, workers)
    return comparison.compare(load_study(original_id), _described(parent_id))


def ui(study: str | None = None, port: int = UI_PORT) -> None:
    """Serve the MLflow UI on this machine until Ctrl-C, and print its address, or that of a study's runs."""
    from dota_draft.store.client import open_store
    from dota_draft.store.lifecycle import close_dead_runs
    from dota_draft.store.links import has_own_ui, runs_page, ui_address
    from dota_draft.store.ui import serve_ui

    close_dead_runs(store := open_store())
    page = link(_described(study)).removeprefix(ui_address()) if study else runs_page(store.experiment_id)
    if has_own_ui():
        print(f"Runs are on an MLflow server, which has its own UI: {ui_address()}{page}")
        return
    serve_ui(store, port, lambda address: print(f"Open {address}{page} (Ctrl-C stops it)", flush=True))


def _loaded(model: Model) -> "SavedModel":
    from dota_draft.models.saved import load_model
    from dota_draft.store.finding import find_model

    return load_model(find_model(str(model))) if isinstance(model, str | Path) else model.model


def _advisor(model: "Model | None") -> "Advisor":
    from dota_draft.advisor import Advisor

    return Advisor.load() if model is None else Advisor(_loaded(model))


def _described(name: str) -> Any:
    """A study, once MLflow's UI has its answer and its runs' labels."""
    from dota_draft.studies.report.storing import describe_in_store

    describe_in_store(study := load_study(name))
    return study


@contextmanager
def _training(words: Sequence[str], side_by_side: bool = False) -> Iterator[tuple[Workers, list[str]]]:
    """As `workers_for`, and says at the end if the advisor has changed. Workers start during the imports inside it."""
    with workers_for(words, side_by_side) as workers_and_words:
        from dota_draft.advisor.choice import saying_if_changed

        with saying_if_changed():
            yield workers_and_words


def _spelt(value: Any, key: str = "") -> Any:
    """A run, a path, a class or a function as the text that stands for it, also inside lists and dicts."""
    if isinstance(value, Mapping):
        return {name: _spelt(part, name) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_spelt(part, key) for part in value]
    if callable(value):
        from dota_draft.runs.compose import option_for
        from dota_draft.runs.keys import version_of

        return option_for(key, value) if key in groups() else name_of(value, version_of)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # a NumPy array or number
        return value.tolist()
    return getattr(value, "id", value)


def _words(words: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    """A list becomes `key=a,b`, and a list inside a list stays one value."""
    all_words = list(words)
    for key, value in flatten(_spelt(settings)).items():
        values = value if isinstance(value, list) else [value]
        all_words.append(f"{key}=" + ",".join(map(as_text, values)))
    return all_words
