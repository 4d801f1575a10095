"""The `train` verb, whose words are Hydra's and not Typer's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dota_draft import api
from dota_draft.cli.options import print_json
from dota_draft.errors import UserError
from dota_draft.home import groups, options
from dota_draft.terminal import print_table

if TYPE_CHECKING:
    from dota_draft.run import Run

_USAGE = """\
Train one arm, or with -m every combination of the listed values, and record each as an MLflow run.

Usage: dota-draft train [-m] [--json] [KEY=VALUE]...

  dota-draft train recipe=best snapshot=NAME
  dota-draft train arch=transformer mask=uniform seed=0 epochs=24 batch_size=2048
  dota-draft train -m arch=transformer,set,linear mask=complete,uniform,trace

{groups}

A finished run with the same settings, matches and code is reused, unless you add retrain=true.
workers=N trains N runs at once, threads=N sets each one's threads, and ray=ADDRESS sends them to a Ray cluster.
--cfg job prints every key with its value. --hydra-help lists Hydra's own flags."""
_COLUMNS = ("1v1", "3v2", "5v4", "5v5", "scored", "uniform")


def train(arguments: Sequence[str]) -> None:
    flags = {word for word in arguments if word.startswith("-")}
    words = [word for word in arguments if word not in flags]
    if flags & {"-h", "--help"}:
        print(_USAGE.format(groups="\n".join(f"  {group}={'|'.join(options(group))}" for group in groups())))
    elif flags - {"-m", "--multirun", "--json"}:
        from dota_draft.launch import hydra_main

        hydra_main(arguments)
    elif flags - {"--json"}:
        try:
            runs = api.train_grid(*words)
        except UserError as error:
            _print_runs(getattr(error, "finished", []), "--json" in flags)
            raise
        _print_runs(runs, "--json" in flags)
    else:
        _print_runs([api.train(*words)], "--json" in flags)


def _print_runs(runs: Sequence["Run"], as_json: bool) -> None:
    if as_json:
        listed = [{"id": run.id, "name": run.name, "params": run.params, "metrics": run.metrics} for run in runs]
        print_json(listed)
        return
    for label in dict.fromkeys(run.record.snapshot_label for run in runs):
        print(f"Snapshot {label}")
    for source in sorted({run.record.mask_source for run in runs} - {"fixed"}):
        print(f"The mask follows {source}.")
    tables: dict[str, list[list[str]]] = {}
    constants: dict[str, str] = {}
    for run in runs:
        title, losses = _losses(run)
        tables.setdefault(title, []).append([run.name, run.id[:8], *(f"{losses[column]:.4f}" for column in _COLUMNS)])
        constants.setdefault(title, f"{losses['constant']:.4f}")
    for title, rows in tables.items():
        constant = ["constant forecast", "", *(constants[title] for _ in _COLUMNS)]
        print_table(f"{title}; lower is better", ["arm", "run", *_COLUMNS], [*rows, constant], text_columns=2)
    if runs:
        print("\nCompare runs in MLflow: dota-draft ui", flush=True)


def _losses(run: "Run") -> tuple[str, dict[str, float]]:
    """A title that says which matches judged it, and its log loss by state."""
    record, eval_set = run.record, run.eval_set
    if not eval_set:
        title = "A refit trains on every match, so it cannot be judged on them. The validation log loss of run"
        return f"{title} {record.refit_of[:8]},\nwhich trained on the training split alone", run.model.card.val_log_loss
    if record.settings["eval_snapshot"] is not None:
        title = f"Log loss on the {eval_set.split} matches of {eval_set.snapshot}"
    elif eval_set.fold:
        title = f"Log loss on the held-out fold of {eval_set.snapshot}"
    else:
        title = f"Validation log loss on {eval_set.snapshot}"
    prefix = f"{eval_set.folder(record)}{eval_set.split_name}/log_loss/"
    return title, {name.removeprefix(prefix): value for name, value in run.metrics.items() if name.startswith(prefix)}
