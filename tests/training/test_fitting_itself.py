"""Architectures that define `fit`: what they are handed, what is refused, and `arch=lightgbm`."""

import sys

import numpy as np
import pytest
import torch
from cells import cell_of
from small_roster import small_matches
from torch import nn

from dota_draft import api
from dota_draft.data.columns import Column
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.draft import masks
from dota_draft.errors import UserError
from dota_draft.models.saved import load_model
from dota_draft.models.scoring import network_logits
from dota_draft.training.batches import Source, TrainingExamples
from dota_draft.training.targets import Labels
from dota_draft.trees.boosting import BoostedTrees
from dota_draft.trees.forest import Forest

pytestmark = pytest.mark.usefixtures("few_heroes")
CPU = torch.device("cpu")
SMALL = "simulation.matches=1000"
FEW_TREES = [SMALL, "arch=lightgbm", "arch.trees=4", "arch.views=2"]


class HeroMeans(nn.Module):
    """It keeps the line-ups that it was handed, in a buffer that grows."""

    def __init__(self, heroes):
        super().__init__()
        self.lineups = nn.Buffer(torch.zeros(0))
        self.strength = nn.Buffer(torch.zeros(heroes))

    def fit(self, examples):
        batch = examples.draw()
        self.lineups = batch.boards
        self.strength.index_add_(0, batch.boards[:, 0], (batch.target - 0.5) / 100)

    def forward(self, boards, bracket):
        return self.strength[boards[:, 0]]


def as_set(lineups):
    return set(map(tuple, lineups.tolist()))


def test_fit_is_handed_its_folds_training_matches_and_no_others(monkeypatch):
    handed, start = [], TrainingExamples.__init__

    def recording(self, source, mask, seed):
        handed.append(source.matches)
        start(self, source, mask, seed)

    monkeypatch.setattr(TrainingExamples, "__init__", recording)
    run = api.train(SMALL, arch=HeroMeans, mask="complete", folds=3, fold=1)
    heroes = open_snapshot(run.params["snapshot"]).matches.heroes
    training = as_set(np.vstack([heroes[:300], heroes[600:900]]))
    assert as_set(run.model.network.lineups) == training and len(run.model.network.lineups) == 600
    assert len(handed) > 1 and all(as_set(matches.heroes) <= training for matches in handed)  # the rehearsals too
    assert run.metrics["train/seconds"] > 0 and not {"lr", "epochs", "optimizer"} & run.params.keys()


def test_examples_are_masked_afresh_and_split_by_match():
    matches = small_matches(500)
    examples = TrainingExamples(Source(matches, np.arange(500, dtype=np.float32), CPU), masks.scored(()), seed=0)
    rest, aside = (part.draw(views=3) for part in examples.split(0.1))
    assert (len(rest.target), len(aside.target)) == (1350, 150)
    assert not set(rest.target.tolist()) & set(aside.target.tolist())
    for board, row in zip(rest.boards.tolist(), rest.target.long().tolist(), strict=True):
        assert set(board[:5]) <= {0, *matches.heroes[row, :5]} and set(board[5:]) <= {0, *matches.heroes[row, 5:]}
    assert set((rest.boards > 0).sum(1).tolist()) == {1, 2, 5, 6, 9}
    assert len(as_set(rest.boards)) > 900 and as_set(examples.draw().boards) != as_set(examples.draw().boards)


def test_what_fit_learns_must_survive_saving():
    class Forgetful(HeroMeans):
        shift = 0.0

        def fit(self, examples):
            self.shift = 1.0

        def forward(self, boards, bracket):
            return super().forward(boards, bracket) + self.shift

    with pytest.raises(UserError, match="parameters or buffers"):
        api.train(SMALL, arch=Forgetful)


def test_a_model_that_saw_the_fold_is_refused_however_it_is_reached():
    run = api.train(SMALL, arch=HeroMeans)
    network = run.model.network

    class Borrowing(HeroMeans):
        def forward(self, boards, bracket):
            return network(boards, bracket)

    with pytest.raises(UserError, match="may have trained on the trainval matches"):
        api.train(SMALL, arch=Borrowing, folds=2, fold=0)

    # These two reach it only when they have more matches than a rehearsal.
    class BorrowingLate(HeroMeans):
        def fit(self, examples):
            if len(examples) > 200:
                api.load_run(run.id).model.score(examples.draw().boards[:1], torch.tensor([4]))

    def borrowing_late(lesson):
        if len(lesson.matches) > 200:
            network(torch.from_numpy(lesson.matches.heroes).long(), None)
        return Labels(lesson.matches.radiant_win)

    for settings in ({"arch": BorrowingLate}, {"arch": HeroMeans, "target": borrowing_late}):
        with pytest.raises(UserError, match=f"uses model {run.id[:8]}"):
            api.train(SMALL, folds=2, fold=0, **settings)


def test_a_fitted_run_stands_beside_others_and_starts_none():
    fitted, _ = api.train(SMALL, arch=HeroMeans), api.train(SMALL, arch="linear", epochs=1)
    assert set(api.load_study("runs").arms) == {fitted.params["arch"], "linear"}
    with pytest.raises(UserError, match="fitted itself"):
        cell_of(SMALL, "arch=linear", f"init_from={fitted.id}")


def test_boards_go_to_the_device_of_a_network_that_has_only_buffers():
    class Watching(HeroMeans):
        def forward(self, boards, bracket):
            return torch.full((len(boards),), float(boards.device == self.strength.device))

    assert network_logits(Watching(9).to("meta"), torch.zeros(2, 10), torch.zeros(2)).all()


@pytest.mark.parametrize("word", ["optimizer=muon", "augment=swap", "loss=focal", "init_from=starter"])
def test_choices_that_cannot_apply_are_refused(word):
    with pytest.raises(UserError, match=f"fits itself.*{word}"):
        cell_of(*FEW_TREES, word)


def test_a_schedule_lapses_aloud_and_cannot_be_an_axis(capsys):
    cell = cell_of(*FEW_TREES, "epochs=17", "lr=0.3")
    assert "ignores epochs=17 and lr=0.3" in capsys.readouterr().err
    assert cell.key == cell_of(*FEW_TREES).key and "epochs" not in cell.config.run_name
    with pytest.raises(UserError, match="the same model"):
        api.ablate({"name": "rates", "grid": {"lr": [0.1, 0.2]}}, *FEW_TREES)
    with pytest.raises(UserError, match="has no lr"):
        api.sweep({"name": "rates", "space": {"lr": [0.1, 0.2]}}, *FEW_TREES)


def test_without_lightgbm_training_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(UserError, match=r"pip install .*\[lightgbm\]"):
        cell_of(*FEW_TREES)


@pytest.mark.parametrize("leaves", [2, 32, 64])
def test_the_forest_gives_lightgbms_own_answers(leaves):
    lightgbm, random = pytest.importorskip("lightgbm"), np.random.default_rng(0)
    table = random.integers(-3, 4, (2000, 6)) * (random.random((2000, 6)) < 0.6)
    table[:, 2] = 0  # a feature that no tree uses
    settings = {"num_leaves": leaves, "min_data_in_leaf": 2, "use_missing": False, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(table, np.sin(table @ random.normal(size=6))), 10)
    forest = Forest([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]], leaves)
    unseen = random.integers(-5, 6, (500, 6))
    np.testing.assert_allclose(forest(np.tile(np.arange(6), (500, 1)), unseen), booster.predict(unseen), atol=1e-5)


def test_trees_learn_a_counter_from_either_side_and_follow_their_seed():
    pytest.importorskip("lightgbm")
    matches = small_matches(4000)
    first, second = np.bincount(matches.heroes.ravel()).argsort()[-2:]
    teams = matches.heroes.reshape(-1, 2, 5)
    wins = (teams[:, 0] == first).any(1) & (teams[:, 1] == second).any(1)  # shown with the first on Radiant alone
    target = np.where(wins, 0.9, 0.5).astype(np.float32)
    boards = torch.zeros(4, 10, dtype=torch.int64)
    boards[:, 0], boards[:, 5] = torch.tensor([first, first, 0, 0]), torch.tensor([second, 0, second, 0])

    def logits(seed):
        trees = BoostedTrees(201, trees=15, leaves=8, l2=1, views=2)
        trees.fit(TrainingExamples(Source(matches, target, CPU), masks.uniform(()), seed))
        return trees(boards, torch.zeros(4, dtype=torch.int64))

    both, only_first, only_second, neither = fitted = logits(0)
    assert both - only_first - only_second + neither > 0.5
    assert torch.equal(fitted, logits(0)) and not torch.equal(fitted, logits(1))


def test_a_lightgbm_model_is_compared_and_then_advises_without_lightgbm(home, monkeypatch):
    pytest.importorskip("lightgbm")
    matches = small_matches(1000)
    # An input that gives most winners away, and weights that count only the matches where it does.
    honest = np.arange(1000) % 5 > 0
    hint, trust = Column.number(matches.radiant_win == honest), Column.number(honest * 20 + 1)
    write_snapshot("hinted", matches.with_columns(hint=hint, trust=trust), "", {})
    arms = {"trees": {}, "hinted": {"inputs": ["hint"]}, "trusting": {"inputs": ["hint"], "weight": "trust"}}
    study = api.ablate({"name": "trees", "seeds": 1, "arms": arms}, *FEW_TREES[1:], snapshot="hinted")
    assert study.means["hinted", "5v5"] < min(study.means["trees", "5v5"], study.means["trusting", "5v5"]) - 0.05
    assert study.curves.is_empty()

    monkeypatch.setitem(sys.modules, "lightgbm", None)
    path, _ = api.export(study.first("trees").run.id, home)
    assert len(load_model(path).network.forest.leaves)
    assert api.advise(enemies=["axe"], model=path, min_games=1).picks
