"""The training choices as users reach them: through configs, the API and saved models."""

import shlex
import shutil

import pytest
import pytorch_lightning as pl
import torch
from cells import cell_of

from dota_draft import api
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft.boards import swap_sides
from dota_draft.errors import UserError
from dota_draft.models.augmented import Augmented, augmented
from dota_draft.models.linear import Linear
from dota_draft.models.saved import load_model
from dota_draft.runs.cell import new_network
from dota_draft.runs.compose import compose
from dota_draft.store.client import open_store
from dota_draft.store.finding import find_model
from dota_draft.words import as_words

pytestmark = pytest.mark.usefixtures("few_heroes")
SMALL = ("simulation.matches=1000", "epochs=2", "batch_size=256")
BOARDS, RANK = torch.from_numpy(simulate(Simulation(100)).heroes).long(), torch.full((100,), 3)


class Halved(Augmented):
    def forward(self, boards, bracket):
        return self.network(boards, bracket) / 2


class Counter(pl.Callback):
    def __init__(self, step=1):
        self.step, self.count = step, 0

    def on_train_batch_end(self, *_):
        self.count += self.step
        self.log("batches", self.count)


def test_the_transformer_recipe_is_saved_with_its_augmentation_and_can_be_built_on():
    run = api.train("recipe=transformer", "arch.width=16", "ema=0.5", *SMALL)
    model = load_model(find_model(run.id))
    twice_the_advantage = model.score(BOARDS, RANK) + model.score(swap_sides(BOARDS), RANK)
    assert twice_the_advantage.std() < 1e-6 < model.score(BOARDS, RANK).std()
    for augment, inner in (("swap", model.network), ("none", model.network.network)):
        words = "recipe=transformer", "arch.width=16", f"augment={augment}", f"init_from={run.id}"
        cell = cell_of(*words, *SMALL)
        assert torch.equal(new_network(cell.config, 201, cell.parent).eval()(BOARDS, RANK), inner(BOARDS, RANK))


def test_a_users_classes_are_choices_and_their_settings_apply():
    choices = {"optimizer": torch.optim.RMSprop, "augment": Halved, "callbacks": Counter}
    run = api.train("recipe=quick", "min_lineups=0", "callbacks.step=10", *SMALL, **choices)
    assert run.metrics["batches"] == 10 * 2 * 4
    assert open_store().client.get_run(run.id).data.params["optimizer._target_"].endswith("RMSprop")
    assert isinstance(load_model(find_model(run.id)).network, Halved)


class Careless(pl.Callback):
    REFUSED_BY_MLFLOW = ("hit@5", "hit#5", "../up", "a//b", "/", "", "x" * 300, "x" * 301)
    TAKEN = ("val/log_loss/5v5", "callback/val/log_loss/5v5", "train/seconds")

    def on_train_epoch_end(self, trainer, module):
        for number, name in enumerate([*self.REFUSED_BY_MLFLOW, *self.TAKEN, "hit_5"]):
            self.log(name, 100.0 + number)
        odd = {"text": "good", "none": None, "row": torch.ones(3), "flag": True, 7: torch.tensor(7), "nan": torch.nan}
        trainer.logger.log_metrics(odd)


def test_no_name_or_value_that_a_callback_logs_loses_the_run_or_another_value():
    metrics = api.train("arch=linear", *SMALL, callbacks=Careless).metrics
    assert sorted(value for value in metrics.values() if value in range(100, 120)) == list(range(100, 112))
    assert metrics["val/log_loss/5v5"] < 1 and metrics["callback/val/log_loss/5v5"] == 108
    assert (metrics["hit_5"], metrics["flag"], metrics["7"]) == (111, 1, 7) and "text" not in metrics


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"forward": lambda self, boards: boards}, r"Mine\.forward: .* Write: def forward\(self, boards, bracket\)"),
        ({"forward": torch.nn.Module.forward}, "Mine has no forward"),
        ({"penalty": lambda self, size: 0}, r"Write: def penalty\(self\)"),
        ({"forward": lambda self, boards, bracket: boards[:, :1]}, r"shape \(256,\).* gave the shape \(256, 1\)"),
        ({"forward": lambda self, boards, bracket: (boards, bracket)}, "gave a tuple"),
        ({"forward": lambda self, boards, bracket: bracket.float(), "penalty": None}, "no gradient"),
        ({"penalty": lambda self: self.rank**2}, r"one number, but gave the shape \(8,\)"),
    ],
)
def test_a_network_that_cannot_be_called_as_documented_is_told_how(methods, message):
    with pytest.raises(UserError, match=message):
        api.train(*SMALL, arch=type("Mine", (Linear,), methods))


def test_any_path_names_a_model_and_a_runs_command_repeats_it(home, dota_draft):
    small = ("arch=linear", *SMALL)
    model = find_model(api.train(*small).id)
    for folder in ("Models(1)", "Zoë's [best], 100%"):
        (home / folder).mkdir()
        path = shutil.copy(model, home / folder / "m.safetensors")
        run = api.train(*small, init_from=path)
        assert run.params["init_from"] in (str(path), str(home / "Models(1)" / "m.safetensors"))
        assert cell_of(*small, f"init_from={path}").config.init_from == str(path)
    assert run.id[:8] in dota_draft(*shlex.split(run.tags["command"])[1:])
    paths = ["Models(1)/m.safetensors", "Zoë's [best], 100%/m.safetensors"]
    assert compose(as_words({"history": paths})).history == paths
    assert compose(["+arch.file=Models(1)/é"]).arch["file"] == "Models(1)/é"


def test_each_choice_is_part_of_the_models_key_and_none_of_the_teachers():
    changes = ["seed=0", "optimizer=muon", "optimizer=sgd", "augment=swap", "ema=0.9", "mask=mixed"]
    cells = [cell_of("arch=set", "target=teacher", change, *SMALL) for change in changes]
    assert len({cell.key for cell in cells}) == len(changes)
    assert len({cell.target_key for cell in cells}) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["optimizer=muon", "optimizer.momentum=1"], "optimizer.momentum=1 must"),
        (["+optimizer.lr=0.1"], "Set lr=0.1 in place of optimizer.lr"),
        (["+callbacks.stop._target_=pytorch_lightning.callbacks.EarlyStopping"], "monitor"),
        (["augment=swap", "+augment.share=1"], "does not take the settings"),
        (["mask=order"], "mask=order needs 200"),
    ],
)
def test_a_mistake_is_refused_before_a_run_exists(words, message):
    with pytest.raises(UserError, match=message):
        cell_of("arch=linear", *words, *SMALL)


def test_a_model_file_can_name_nothing_but_an_augmentation():
    with pytest.raises(UserError, match="must be a subclass"):
        augmented(torch.nn.Identity(), {"_target_": "builtins.print"})
