"""Which edits change which key."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from cells import cell_of

from dota_draft.errors import UserError
from dota_draft.evaluation.measures import find_measure
from dota_draft.models.linear import Linear
from dota_draft.runs import compose, keys
from dota_draft.runs.keys import source
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import Planner

BASE = ["recipe=quick", "simulation.matches=1000", "precision=float32", "device=cpu"]
TARGET, MODEL, LOSSES, ADVICE = "target", "model", "losses", "advice"


def all_keys(*words):
    cell, evaluator = cell_of(*BASE, *words), Evaluator()
    measurements = {LOSSES: "5v5", ADVICE: "enemy_gain"}
    found = {
        stage: evaluator.key(cell.eval_set, find_measure(name, cell.config.diagnostics).measurement, None)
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


@pytest.fixture
def keys_after(tmp_path, monkeypatch):
    """Every stage's key, with one edit made to a copy of the package."""
    shutil.copytree(Path(source.__file__).parents[2], tmp_path / "dota_draft", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(source, "_ROOT", tmp_path)

    def forget():
        source._shipped_sources.clear()
        source._shipped_version.cache_clear()

    def after(file, old, new, *words):
        path = tmp_path / "dota_draft" / file
        written = path.read_text(encoding="utf-8")
        assert old in written, file
        path.write_text(written.replace(old, new, 1), encoding="utf-8")
        forget()
        found = all_keys(*words)
        path.write_text(written, encoding="utf-8")
        forget()
        return found

    return after


def test_an_edit_to_the_project_changes_the_stages_that_run_it(keys_after):
    before, statement = all_keys(), ("\n\n\n", "\n\nprint()\n\n")
    for file, edit, stages in [
        ("evaluation/diagnostics.py", ('"""', '"""Reworded. '), set()),
        ("training/fit.py", ("\n\n\n", "\n\n# A comment\n\n"), set()),
        ("training/fit.py", ("Try a lower lr", "Lower the rate"), set()),
        ("data/snapshot.py", ("is damaged", "is broken"), set()),
        ("data/snapshot.py", ('unknown("split"', 'unknown("part"'), set()),
        ("models/set_encoder.py", statement, set()),
        ("evaluation/diagnostics.py", statement, {ADVICE}),
        ("evaluation/log_loss.py", statement, {LOSSES, ADVICE}),
        ("evaluation/held_out.py", statement, {LOSSES, ADVICE}),
        ("teacher/shrinkage.py", statement, {TARGET, MODEL}),
        ("training/module.py", statement, {TARGET, MODEL}),  # a teacher's residual trains too
        ("training/settings.py", ("(step + 1) / warm", "step / warm"), {TARGET, MODEL}),
        ("training/positions.py", statement, {MODEL}),
        ("training/starter_positions.json", ("1", "2"), {MODEL}),
        ("training/game_length.py", statement, {MODEL}),
        ("teacher/handover.py", statement, {TARGET, MODEL}),
        ("runs/stages.py", ("with_tables(model, cell, store)", "model"), {MODEL}),
        ("evaluation/held_out.py", ("counts=model.pairs", "counts=model.patch_counts"), {LOSSES, ADVICE}),
        ("runs/model.py", ("radiant_win.mean()", "radiant_win.std()"), {MODEL}),
    ]:
        assert changed(before, keys_after(file, *edit)) == stages, (file, edit)


def test_an_arm_with_no_teacher_keeps_its_key_when_the_teacher_is_edited(keys_after):
    words = ["recipe=reference", "arch=set"]
    for file, *edit in [
        ("teacher/shrinkage.py", "\n\n\n", "\n\nprint()\n\n"),
        ("teacher/retention.py", "\n\n\n", "\n\nprint()\n\n"),
        ("teacher/practice.py", "= 5000", "= 500"),
        ("teacher/handover.py", "\n\n\n", "\n\nprint()\n\n"),
        ("training/targets.py", "100_000", "1000"),
    ]:
        assert keys_after(file, *edit, *words) == all_keys(*words), file


def test_source_reads_the_same_under_every_python():
    """CI runs one version, so the text is pinned. Python 3.11, 3.12 and 3.13 build different trees from it."""
    code = b"def f(x, *, y=()):\n    return f'{x!r:>{y}} {x:.2f}' 'a'"
    ((_, statement),) = source._statements(code, shipped=True)
    assert keys.digest(statement.text) == "e72f1526ef67675af014c0e7064fc2ab"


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

"""
EDITS = [
    ("A docstring.", "Reworded.", False),
    ('"""Another."""', "", False),
    ("  # a comment", "\n\n", False),
    ("nn.Embedding(heroes, width)", "nn.Embedding(heroes, 2 * width)", True),
    ("tokens.sum", "tokens.mean", True),
    ("= 2.0", "= 3.0", True),
    ("torch.relu", "torch.tanh", True),
    ("shift=0", "shift=1", True),
    ("min=0", "max=0", True),
]


@pytest.mark.parametrize(("old", "new", "counts"), EDITS)
def test_a_notebooks_class_counts_with_all_that_it_uses(old, new, counts, monkeypatch):
    def key_after_running(cells):
        notebook = type(sys)("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(cells, vars(notebook))
        return cell_of(f"arch={compose.option_for('arch', notebook.Net)}", "simulation.matches=1000").key

    cells = NETWORK.format(imports=POOLING, call="pool")
    assert (key_after_running(cells) != key_after_running(cells.replace(old, new) + "unused = 1")) == counts


@pytest.mark.parametrize(
    ("imports", "call"), [("import pooling", "pooling.pool"), ("from pooling import pool", "pool")]
)
def test_a_users_module_counts_once_it_is_reloaded(imports, call, home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = {"pooling": POOLING, "my_network": NETWORK.format(imports=imports, call=call)}

    def version(old="", new="", reload=True):
        for name, text in sources.items():
            (home / f"{name}.py").write_text(text.replace(old, new) if old else text)
            importlib.invalidate_caches()
            if reload:
                monkeypatch.delitem(sys.modules, name, raising=False)
        return keys.code_version("my_network.Net")

    first = version()
    not_reloaded = version("tokens.sum", "tokens.mean", reload=False)
    assert not_reloaded != version("tokens.sum", "tokens.mean"), "the code that would run is still the old"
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


def test_a_class_that_is_defined_again_brings_its_new_defaults(monkeypatch):
    def composed_l2(default):
        monkeypatch.setitem(sys.modules, "__main__", notebook := type(sys)("__main__"))
        notebook.Linear = Linear
        exec(f"class Again(Linear):\n    def __init__(self, heroes, l2={default}): ...", vars(notebook))
        return compose.compose([f"arch={compose.option_for('arch', notebook.Again)}"]).arch["l2"]

    assert [repr(composed_l2(default)) for default in (1, 1, 2, 2.0)] == ["1", "1", "2", "2.0"]


def test_a_check_that_failed_runs_again():
    planner, config = Planner(), compose.compose(["arch.width=6", "simulation.matches=1000"])
    for _ in range(2):
        with pytest.raises(UserError, match="heads"):
            planner.prepare(config)
