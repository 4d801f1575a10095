"""The training choices as users reach them: through configs, the API and saved models."""

import re
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from cells import cell_of

from dota_draft import api
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft.boards import swap_sides
from dota_draft.errors import UserError
from dota_draft.models.augmented import Augmented, augmented
from dota_draft.models.saved import load_model
from dota_draft.runs.model import new_network
from dota_draft.tracking.finding import find_model
from dota_draft.tracking.store import open_store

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


def test_the_choices_in_the_docs_train(home):
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", page, re.S | re.M):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    run = api.train(*re.search(r"Use them as `(.+)`", page)[1].split(), "arch=linear", *SMALL)
    assert 0 < run.metrics["lr-RMSprop"] < 0.01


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
