import re
import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from cells import cell_of, mlflow_runs
from small_roster import small_roster

from dota_draft import api
from dota_draft.data.columns import Column
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.store.client import open_store
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.loading import load_study

pytestmark = pytest.mark.usefixtures("few_heroes")
PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SMALL = ["simulation.matches=1000", "epochs=1"]


@pytest.fixture
def blocks(home):
    """The page's blocks of code. Its files are written to the home."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.S | re.M)
    for text in (text for language, text in blocks if language):
        path = home / text.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return blocks


def test_the_pages_second_head_loss_and_target_train(blocks):
    region = Column.category(np.arange(1000) % 3)
    write_snapshot("regions", simulate(Simulation(1000)).with_columns(region=region), RANKED_ALL_PICK, {})
    (words,) = re.findall(r"`(arch=with_length .*?)`", PAGE)
    run = api.train(*words.split(), "epochs=1")
    assert run.model.network.region.num_embeddings == 4 and set(run.model.card.columns) == {"duration", "region"}


@small_roster()
def test_the_pages_ensemble_averages_runs_that_kept_off_its_held_out_matches(blocks):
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


def test_the_pages_example_runs(blocks, home, dota_draft, monkeypatch):
    train, study, report = (
        shlex.split(line) for language, text in blocks if not language for line in text.splitlines()
    )
    assert (train[1], study[1], report[1]) == ("train", "ablate", "report")
    dota_draft(*train[1:], *SMALL)
    params = mlflow_runs(open_store())[0].data.params
    assert (params["arch._target_"], params["arch.width"], params["mask.fewest"]) == ("mine.TeamSums", "32", "3")
    results = load_study(ablate(study[2], [*SMALL, "seeds=1"]))
    assert len(results.runs) == 2 and not results.missing
    assert len(load_study(*report[2:]).effects.filter(pl.col("measure").str.contains("brier"))) == 2

    run_id = results.first(results.ranking[0]).run.id
    (home / "boards.csv").write_text("radiant_team,dire_team\n1,2\n")
    for words in (
        ["evaluate"],
        ["export", "-o", home],
        ["advise", "--model"],
        ["predict", home / "boards.csv", "--model"],
    ):
        monkeypatch.delitem(sys.modules, "mine")  # as in a fresh process
        assert dota_draft(*words, run_id)
