"""A stored run or measurement is reused only if today's code would give it again."""

import importlib
import inspect
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from cells import cell_of
from small_roster import small_matches

from dota_draft import api
from dota_draft.data.snapshot import write_snapshot
from dota_draft.home import groups, options
from dota_draft.models.linear import Linear
from dota_draft.models.saved import load_model
from dota_draft.models.transformer import SlotTransformer
from dota_draft.named_code import is_users, locate
from dota_draft.runs import compose, keys
from dota_draft.store.finding import find_model

MATCHES = small_matches(3000)
TINY = {"snapshot": "early", "epochs": 1}


@pytest.fixture
def write(home, monkeypatch):
    """Writes the user's modules, to be imported afresh."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(home)
    monkeypatch.chdir(home)

    def write_modules(**modules):
        for name, text in modules.items():
            (home / f"{name}.py").write_text(text)
            monkeypatch.setitem(sys.modules, name, None)
            del sys.modules[name]
        importlib.invalidate_caches()

    return write_modules


@pytest.fixture
def early():
    write_snapshot("early", MATCHES[:1000], "Ranked All Pick", {})


# Each way of reaching `helper.scale`, none of which names it in the function that runs.
REACHES = {
    "getattr": "import helper\ndef f(name='scale'): return getattr(helper, name)()",
    "globals": "from helper import *\ndef f(name='scale'): return globals()[name]()",
    "importlib": "import importlib\ndef f(name='hel'): return importlib.import_module(name + 'per').scale()",
    "a stored module": "import helper\nPARTS = {'a': helper}\ndef use(part): return part.scale()\n"
    "def f(): return use(PARTS['a'])",
    "an import as it runs": "def f():\n    import helper\n    return vars(helper)['scale']()",
}


@pytest.mark.parametrize("reach", REACHES)
def test_a_module_counts_however_it_is_reached(reach, write):
    def version(helper):
        write(helper=helper, mine=REACHES[reach])
        return keys.code_version("mine.f")

    first = version("def scale(): return 1")
    assert first == version("def scale():\n    'Documented.'\n    return 1  # and explained")
    assert first != version("def scale(): return 2")


HELD = {
    "a NumPy function": ("import numpy as np\nERR = np.abs\ndef f(x): return ERR(x)", "abs", "square"),
    "a closure": ("import numpy as np\ndef of(err): return lambda x: err(x)\nf = of(np.abs)", "abs", "square"),
    "globals": ("def scale(): return 1\ndef f(name='scale'): return globals()[name]()", "return 1", "return 2"),
    "a variable in globals": ("scale = 1\ndef f(): return globals()['scale']", "= 1", "= 2"),
    "its own module": (
        "import sys\ndef g(): return 1\ndef f(): return getattr(sys.modules[__name__], 'g')()",
        "1",
        "2",
    ),
    "a compiled function": ("import torch\n@torch.compile\ndef f(x): return x + 1", "+ 1", "+ 2"),
    "pydantic": ("import pydantic\nclass S(pydantic.BaseModel):\n    k: int = 1\ndef f(): return S().k", "= 1", "= 2"),
    "singledispatch": (
        "import functools\n@functools.singledispatch\ndef g(x): ...\n"
        "g.register(int, lambda x: 1)\ndef f(x): return g(x)",
        "x: 1",
        "x: 2",
    ),
    "a script function": (
        "import torch\ng = torch.jit.CompilationUnit('def g(x):\\n    return x + 1\\n').g\ndef f(x): return g(x)",
        "+ 1",
        "+ 2",
    ),
}


@pytest.mark.parametrize("held", HELD)
def test_a_notebooks_function_counts_with_whatever_it_holds(held, monkeypatch):
    def version(cells):
        notebook = type(sys)("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(cells, vars(notebook))
        return keys.version_of(notebook.f)

    cells, old, new = HELD[held]
    assert version(cells) == version(cells) != version(cells.replace(old, new))


READS_A_NUMBER = """
import numpy as np, torch
from dota_draft.draft.masks import Mask
from dota_draft.models.linear import Linear
from dota_draft.training.targets import Labels

def number():
    return float(np.loadtxt("number.txt"))

class Start(Linear):
    def __init__(self, heroes):
        super().__init__(heroes)
        self.strength.data[7] = number() + np.random.normal()

class Penalty(Linear):
    def penalty(self):
        return number() * super().penalty()

class Late(Linear):
    def forward(self, boards, bracket):  # no difference until the weights have grown
        return super().forward(boards, bracket) * (number() if self.strength.abs().max() > 0.05 else 1)

class Named(Linear):
    def __init__(self, heroes, table="number.txt"):
        super().__init__(heroes)

def mask(trace_sides):
    return Mask(np.arange(36.0).reshape(6, 6) ** number())

def optimizer(weights, lr, weight_decay):
    return torch.optim.SGD(weights, lr * number())

def target(lesson):
    return Labels(lesson.matches.radiant_win / (1 + number()))

KEPT = {}

def caching(scorer, matches):
    return KEPT.setdefault(matches.snapshot.manifest.name, matches.counts.hero_games)[matches.heroes[:, 0]]

def of_the_network(scorer, matches):
    return np.full(len(matches), number() * len(scorer.network.strength))

def measure(scorer, matches):
    return matches.chances(scorer) * number()
"""


@pytest.mark.parametrize(
    ("group", "name"),
    [("arch", name) for name in ("Start", "Penalty", "Named")]
    + [(name, name) for name in ("mask", "optimizer", "target")],
)
def test_what_code_reads_as_it_runs_counts(group, name, write, home, early):
    write(reads=READS_A_NUMBER)
    word = f"{group}={compose.option_for(group, locate(f'reads.{name}'))}"

    def key(number):
        (home / "number.txt").write_text(str(number))
        return cell_of("arch=linear", word, "snapshot=early").key

    assert key(1) == key(1) != key(2)


def test_only_what_is_reproduced_is_reused_and_a_hit_says_so(write, home, early, capsys):
    write(reads=READS_A_NUMBER)

    def train_and_measure(number):
        (home / "number.txt").write_text(str(number))
        run = api.train(arch=locate("reads.Late"), snapshot="early", epochs=30)
        return run.id, api.evaluate(run.id, measures="reads.measure").measures["value"].item()

    first = train_and_measure(1)
    assert "Reusing" not in capsys.readouterr().err
    assert train_and_measure(1) == first
    said = capsys.readouterr().err
    assert f"Reusing run {first[0][:8]}" in said and "measured them before: advice, losses, reads.measure" in said
    second = train_and_measure(2)
    assert second[0] != first[0] and api.load_run(second[0]).tags["key"] == api.load_run(first[0]).tags["key"]

    linear = api.train(arch="linear", **TINY)
    values = []
    for number in (1, 3):
        (home / "number.txt").write_text(str(number))
        values.append(api.evaluate(linear, measures="reads.measure").measures["value"].item())
    assert values[1] == pytest.approx(3 * values[0])


def test_a_rehearsal_misleads_no_measure_and_one_that_fails_it_is_not_reused(write, home, early):
    write(reads=READS_A_NUMBER)
    run = api.train(arch="linear", **TINY)

    def value(measure):
        return api.evaluate(run, measures=f"reads.{measure}").measures["value"].item()

    assert value("caching") == pytest.approx(run.model.pairs.hero_games[MATCHES[800:900].heroes[:, 0]].mean())
    for number in (1, 2):
        (home / "number.txt").write_text(str(number))
        assert value("of_the_network") == pytest.approx(201 * number)


def test_a_class_and_its_config_have_the_same_defaults():
    compared = 0
    for group in set(groups()) - {"recipe"}:
        for option in options(group):
            node = getattr(compose.compose([f"{group}={option}"]), group)
            if node.get("_target_", "").startswith("dota_draft"):
                declared = inspect.signature(locate(node.pop("_target_"))).parameters
                assert node == {key: declared[key].default for key in node}, option
                compared += len(node)
    assert compared > 20


@pytest.mark.parametrize(("shipped", "option"), [(SlotTransformer, "transformer"), (Linear, "linear")])
def test_a_subclass_trains_as_its_shipped_architecture_does(shipped, option):
    mine = compose.compose([f"arch={compose.option_for('arch', type('Mine', (shipped,), {'__module__': __name__}))}"])
    theirs = compose.compose([f"arch={option}"])
    assert is_users(mine.arch.pop("_target_")) and theirs.arch.pop("_target_")
    assert (mine.arch, mine.lr, mine.weight_decay) == (theirs.arch, theirs.lr, theirs.weight_decay)


def test_metrics_under_a_snapshots_name_are_of_the_matches_that_have_it_now(early):
    name, values = "on/other/val/log_loss/5v5", []
    for matches, measures in ((MATCHES[1000:2000], ["auc:state=3v2", "brier:state=2v2"]), (MATCHES[2000:], [])):
        write_snapshot("other", matches, "Ranked All Pick", {})
        run = api.train(arch="linear", eval_snapshot="other", **TINY)
        values.append(api.evaluate(run, "other", measures=measures).losses.means()["5v5"])
        assert run.metrics[name] == api.load_run(run.id).metrics[name] == values[-1]
        api.delete("other")
    metrics = api.load_run(run.id).metrics
    assert values[0] != values[1] and "on/other/val/brier/2v2" not in metrics
    assert [value for key, value in metrics.items() if key.startswith("earlier/") and key.endswith(name)] == values[:1]

    write_snapshot("other", MATCHES[1000:2000], "Ranked All Pick", {})  # the first matches get their name back
    api.evaluate(run, "other")
    assert api.load_run(run.id).metrics[name] == values[0]


def test_judging_on_test_matches_under_another_name_is_recorded(early):
    write_snapshot("fresh", MATCHES[1000:1200], "Ranked All Pick", {})
    write_snapshot("same", MATCHES[900:1000], "Ranked All Pick", {})
    assert api.train(arch="linear", eval_snapshot="fresh", **TINY).tags["test_split_read"] == "no"
    assert "val split of same" in api.train(arch="linear", eval_snapshot="same", **TINY).tags["test_split_read"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_run_records_the_users_commit(early, home):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.run(["git", *who, *words], cwd=home, check=True, capture_output=True, text=True).stdout

    git("init")
    git("commit", "--allow-empty", "-m", "Begin")
    tags = api.train(arch="linear", **TINY).tags
    assert tags["git_commit"] == git("rev-parse", "HEAD")[:12] != tags["package_commit"]


def test_a_loaded_model_outlives_its_file(home):
    path = shutil.copy(find_model("starter"), home / "model.safetensors")
    model, boards = load_model(path), (torch.arange(1, 11)[None], torch.tensor([3]))
    rates, logit = model.position_rates.copy(), model.score(*boards)
    path.write_bytes(bytes(path.stat().st_size))
    assert model.score(*boards) == logit
    assert np.array_equal(model.position_rates, rates)
