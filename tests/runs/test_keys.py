"""Which edits change which key."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from cells import cell_of

from dota_draft import compose
from dota_draft.errors import UserError
from dota_draft.evaluation.measures import find_measure
from dota_draft.models.linear import Linear
from dota_draft.runs import keys
from dota_draft.runs.cell import Planner
from dota_draft.runs.measuring import Examiner

BASE = ["recipe=quick", "simulation.matches=1000", "precision=float32"]
TARGET, MODEL, LOSSES, ADVICE = "target", "model", "losses", "advice"


def all_keys(*words):
    cell, examiner = cell_of(*BASE, *words), Examiner()
    measurements = {LOSSES: "5v5", ADVICE: "enemy_gain"}
    found = {
        stage: examiner.tag(cell.exam, find_measure(name, cell.config.diagnostics).measurement)
        for stage, name in measurements.items()
    }
    return {TARGET: cell.target_key, MODEL: cell.key, **found}


def changed(before, after):
    """A measurement is stored with its model, so its own key leaves the model's out."""
    return {stage for stage in before if before[stage] != after[stage]}


@pytest.mark.parametrize(
    ("word", "stages"),
    [
        ("arch.l2=20", set()),
        ("device=cpu", set()),
        ("train_fraction=0.9999", set()),
        ("diagnostics.min_games=94", {ADVICE}),
        ("diagnostics.replay=true", set()),
        ("seed=1", {MODEL}),
        ("arch=hybrid", {MODEL}),
        ("mask=trace", {MODEL}),
        ("precision=bfloat16", {MODEL}),
        ("warm_start=false", {MODEL}),
        ("target.seed=1", {TARGET, MODEL}),
        ("target.co_picks=0.5", {TARGET, MODEL}),
        ("train_fraction=0.5", {TARGET, MODEL}),
        ("simulation.seed=1", {TARGET, MODEL, LOSSES, ADVICE}),
    ],
)
def test_a_setting_changes_its_own_stage_and_those_after_it(word, stages):
    assert changed(all_keys(), all_keys(word)) == stages


def test_a_gpus_run_is_another_cell_but_not_for_its_number():
    cell = cell_of(*BASE)
    assert cell.key != cell.changed(device="cuda:0").key == cell.changed(device="cuda:1").key


def test_a_cell_is_planned_for_the_workers_hardware_and_not_for_this_machines():
    config = compose.compose([*BASE[:2], "device=cuda"])
    cell = Planner(hardware=lambda device, precision: ("cuda", "bfloat16")).prepare(config)
    assert cell.key == cell_of(*BASE).changed(device="cuda:0", precision="bfloat16").key


def test_an_edit_to_the_project_changes_the_stages_that_run_it(tmp_path, monkeypatch):
    shutil.copytree(Path(keys.__file__).parents[1], tmp_path / "dota_draft")
    monkeypatch.setattr(keys, "_ROOT", tmp_path)

    def after(file, old, new):
        path = tmp_path / "dota_draft" / file
        source = path.read_text(encoding="utf-8")
        assert old in source
        path.write_text(source.replace(old, new, 1), encoding="utf-8")
        keys._source_file.cache_clear()
        keys._modules_read.clear()
        found = all_keys()
        path.write_text(source, encoding="utf-8")
        return found

    before, statement = all_keys(), ("\n\n\n", "\n\nEDITED = 1\n\n")
    try:
        for file, edit, stages in [
            ("evaluation/movers.py", ('"""', '"""Reworded. '), set()),
            ("training/fit.py", ("\n\n\n", "\n\n# A comment\n\n"), set()),
            ("models/set_encoder.py", statement, set()),
            ("studies/frames.py", statement, set()),
            ("evaluation/diagnostics.py", statement, {ADVICE}),
            ("evaluation/log_loss.py", statement, {LOSSES, ADVICE}),
            ("evaluation/held_out.py", statement, {LOSSES, ADVICE}),
            ("training/shrinkage.py", statement, {TARGET, MODEL}),
            ("training/module.py", statement, {TARGET, MODEL}),  # a teacher's residual trains too
            ("runs/model.py", statement, {MODEL}),
        ]:
            assert changed(before, after(file, *edit)) == stages, file
    finally:
        keys._source_file.cache_clear()
        keys._modules_read.clear()


NETWORK = '''
import torch
from torch import nn
{imports}

class Net(nn.Module):
    """A docstring."""

    def __init__(self, heroes, width=4):
        super().__init__()
        self.hero = nn.Embedding(heroes, width)

    def forward(self, boards, bracket):
        """Another."""
        return {call}(self.hero(boards))  # a comment
'''
POOLING = """
import torch, types
SCALE, SQUASH, SETTINGS = 2.0, torch.relu, types.SimpleNamespace(shift=0)

def pool(tokens):
    return SCALE * SQUASH(tokens.sum((1, 2))).clamp(min=0) + SETTINGS.shift

def unused():
    return 1
"""
EDITS = [
    ("A docstring.", "Reworded.", False),
    ('"""Another."""', "", False),
    ("  # a comment", "\n\n", False),
    ("return 1", "return 2", False),
    ("nn.Embedding(heroes, width)", "nn.Embedding(heroes, 2 * width)", True),
    ("tokens.sum", "tokens.mean", True),
    ("= 2.0", "= 3.0", True),
    ("torch.relu", "torch.tanh", True),
    ("shift=0", "shift=1", True),
    ("min=0", "max=0", True),
]


@pytest.mark.parametrize(("old", "new", "counts"), EDITS)
def test_a_notebooks_class_counts_with_all_that_it_uses(old, new, counts, monkeypatch):
    def key_after_running(source):
        notebook = type(sys)("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(source, vars(notebook))
        return cell_of(f"arch={compose.option_for('arch', notebook.Net)}", "simulation.matches=1000").key

    source = NETWORK.format(imports=POOLING, call="pool")
    assert (key_after_running(source) != key_after_running(source.replace(old, new))) == counts


@pytest.mark.parametrize(
    ("imports", "call"), [("import pooling", "pooling.pool"), ("from pooling import pool", "pool")]
)
def test_a_users_module_counts_once_it_is_reloaded(imports, call, home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = {"pooling": POOLING, "my_network": NETWORK.format(imports=imports, call=call)}

    def version(old="", new="", reload=True):
        for name, source in sources.items():
            (home / f"{name}.py").write_text(source.replace(old, new) if old else source)
            importlib.invalidate_caches()
            if reload:
                monkeypatch.delitem(sys.modules, name, raising=False)
        return keys.code_version("my_network.Net")

    first = version()
    assert version("tokens.sum", "tokens.mean", reload=False) == first, "the code that would run is still the old"
    assert [version(old, new) != first for old, new, _ in EDITS] == [counts for *_, counts in EDITS]


def test_an_import_inside_a_function_counts(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (home / "my_package").mkdir()
    (home / "my_package" / "__init__.py").write_text("def mine():\n    from .helper import K\n    return K\n")
    versions = set()
    for value in (1, 20):
        (home / "my_package" / "helper.py").write_text(f"K = {value}")
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, "my_package.helper", raising=False)
        versions.add(keys.code_version("my_package.mine"))
    assert len(versions) == 2


def test_classes_that_one_function_makes_share_a_key_only_if_they_are_alike():
    def make(penalty):
        class Net(Linear):
            def __init__(self, heroes):
                super().__init__(heroes, l2=penalty)

        return Net

    words = [f"arch={compose.option_for('arch', make(penalty))}" for penalty in (1, 2, 1)]
    first, second, first_again = (cell_of(word, "simulation.matches=1000").key for word in words)
    assert first == first_again != second


def test_a_check_that_failed_runs_again():
    planner, config = Planner(), compose.compose(["arch.width=6", "simulation.matches=1000"])
    for _ in range(2):
        with pytest.raises(UserError, match="heads"):
            planner.prepare(config)
