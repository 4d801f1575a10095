"""What the code in the manual's how-tos makes. `tests/manual` follows the pages from top to bottom."""

import sys

import numpy as np
import pytest
import torch
from cells import cell_of, mlflow_runs
from pages import write_files
from small_roster import small_roster

from dota_draft import api
from dota_draft.data.columns import Column
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.store.client import open_store

pytestmark = pytest.mark.usefixtures("few_heroes")
SMALL = ["simulation.matches=1000", "epochs=1"]


@pytest.fixture(autouse=True)
def files_of_the_pages(home):
    for page in ("extend", "add-an-input"):
        write_files(f"docs/how-to/{page}.md", home)


def test_the_pages_input_second_head_loss_and_target_train():
    region = Column.category(np.arange(1000) % 3)
    write_snapshot("regions", simulate(Simulation(1000)).with_columns(region=region), RANKED_ALL_PICK, {})
    model = api.train(arch="regional", inputs=["region"], epochs=1).model
    assert model.network.region.num_embeddings == 4 and set(model.card.columns) == {"region"}
    run = api.train(arch="with_rank", loss="with_rank", target="smoothed", epochs=1, batch_size=64)
    assert set(run.model.card.columns) == {"bracket"} and 0.6 < run.metrics["val/log_loss/5v5"] < 0.8


def test_the_pages_optimiser_augmentation_and_callbacks_train():
    run = api.train(
        *SMALL, arch="linear", augment="forget_rank", optimizer="rmsprop", callbacks="patient", batch_size=64
    )
    assert 0 < run.metrics["lr-RMSprop"] < 0.01


@small_roster()
def test_the_pages_ensemble_averages_runs_that_kept_off_its_held_out_matches():
    members = [api.train(*SMALL, arch="linear", lr=lr, folds=2, fold=0) for lr in (0.1, 0.3)]
    ensemble = "simulation.matches=1000", "arch=ensemble", f"arch.runs={[run.id for run in members]}"
    model = api.train(*ensemble, folds=2, fold=0).model
    boards, ranks = torch.tensor([[1, 2, 0, 0, 0, 3, 0, 0, 0, 0], [4, 0, 0, 0, 0, 5, 6, 0, 0, 0]]), torch.tensor([4, 4])
    mean = sum(run.model.score(boards, ranks) for run in members) / 2
    torch.testing.assert_close(model.score(boards, ranks), mean + model.network.bias)
    assert model.card.matches_known == 450
    assert f"was built on by {model.card.run_id[:8]}" in " ".join(api.delete(members[1], dry_run=True).depends)
    with pytest.raises(UserError, match=f"{members[0].id[:8]} may have trained"):
        api.train(*ensemble, folds=2, fold=1)
    assert len(cell_of(*ensemble, "folds=2", "fold=0", "train_fraction=0.5").lineage) == 2


def test_a_model_of_the_pages_code_works_in_every_verb(home, dota_draft, monkeypatch):
    results = api.ablate("late_picks", *SMALL, "arch.width=32", arch="with_rank", seeds=1)
    assert len(results.runs) == 2 and not results.missing
    params = next(run.data.params for run in mlflow_runs(open_store()) if "mask.fewest" in run.data.params)
    assert (params["arch._target_"], params["arch.width"], params["mask.fewest"]) == ("my_heads.WithRank", "32", "3")
    measures = ["my_measures.squared_error", "my_measures.squared_error:state=3v2"]
    assert api.load_study("late_picks", measures=measures).effects["measure"].n_unique() == 2

    run_id = results.first(results.ranking[0]).run.id
    (home / "boards.csv").write_text("radiant_team,dire_team\n1,2\n")
    for words in (
        ["evaluate"],
        ["export", "-o", home],
        ["advise", "--model"],
        ["predict", home / "boards.csv", "--model"],
    ):
        monkeypatch.delitem(sys.modules, "my_heads")  # as in a fresh process
        assert dota_draft(*words, run_id)
