import errno
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cells import cell_of, mlflow_runs

from dota_draft.errors import UserError
from dota_draft.home import shipped
from dota_draft.runs import stages
from dota_draft.runs.planner import Planner
from dota_draft.studies.ablation import planning
from dota_draft.studies.ablation.running import CellsFailed, ablate
from dota_draft.studies.loading import load_study
from dota_draft.studies.report.cautions import ablation_cautions

TWO_ARMS = "{seeds: 1, settings: {arch: linear, epochs: 1}, grid: {mask: [complete, uniform]}}"


def children(store, parent):
    return mlflow_runs(store, f"tags.mlflow.parentRunId = '{parent}'")


def test_only_missing_cells_train(define, small, store):
    words = [define("growing", TWO_ARMS), [*small, "lr=0.011"]]
    parent = ablate(*words)
    first = {run.info.run_id for run in children(store, parent)}
    assert set(load_study("growing").effects["verdict"]) == {"undecided"}
    assert "One seed" in " ".join(ablation_cautions(load_study("growing")))
    assert ablate(words[0], [*words[1], "seeds=2"]) == parent
    assert len(first) == 2 and len(children(store, parent)) == 4
    assert first < set(load_study("growing").scores["run_id"])

    other = ablate(words[0], [*words[1], "name=borrowing"])
    assert not children(store, other)
    assert set(load_study("borrowing").scores["run_id"]) == first


@pytest.mark.parametrize(("fault", "lr"), [(KeyboardInterrupt(), 0.012), (OSError(errno.ENOSPC, "full"), 0.013)])
def test_an_interrupted_study_carries_on(fault, lr, define, small, store, monkeypatch):
    words, train, calls = [define("broken", TWO_ARMS), [*small, f"lr={lr}"]], stages.train_network, []

    def fail_second(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise fault
        return train(*arguments)

    monkeypatch.setattr(stages, "train_network", fail_second)
    with pytest.raises(type(fault)):
        ablate(*words)
    partial = load_study("broken")
    assert list(partial.runs) == ["complete"] and [cell.arm for cell in partial.missing] == ["uniform"]

    store.write_json(partial.parent_id, "study.json", partial.record.model_dump(mode="json") | {"format": 99})
    with pytest.raises(UserError, match="newer dota-draft"):
        load_study("broken")

    store.client.update_run(partial.parent_id, "RUNNING")  # as SIGKILL leaves it, with its record half written
    store.client.log_text(partial.parent_id, '{"format": 1, "comm', "study.json")
    with pytest.raises(UserError, match="Repeat: dota-draft ablate broken"):
        load_study("broken")
    assert store.client.get_run(partial.parent_id).info.status == "KILLED"
    assert ablate(*words) == partial.parent_id
    assert [run.info.status for run in children(store, partial.parent_id)] == ["FINISHED"] * 2
    assert len(calls) == 3 and not load_study("broken").missing


def test_two_commands_at_once_train_no_cell_twice(define, small, store, monkeypatch):
    define("twice", TWO_ARMS)
    with ThreadPoolExecutor(2) as pool:
        parents = set(pool.map(ablate, ["twice"] * 2, [[*small, "lr=0.014"]] * 2))
    assert len(parents) == 1
    assert len(mlflow_runs(store, "params.lr = '0.014'")) == 2


def test_a_failed_cell_is_listed_and_stops_no_other(define, small, store):
    define("failing", "{seeds: 1, settings: {arch: linear, epochs: 1}, arms: {frozen: {lr: 0}, sound: {lr: 0.015}}}")
    with pytest.raises(CellsFailed, match=r"1 of 2 cells failed:\s+frozen, seed 0: Training collapsed") as failure:
        ablate("failing", small)
    assert store.client.get_run(failure.value.parent_id).info.status == "FAILED"
    assert load_study("failing").ranking == ["sound"]


def test_an_error_that_every_seed_shares_is_told_once(define, small, capsys):
    define("alike", "{seeds: 2, settings: {arch: linear, epochs: 1}, arms: {frozen: {lr: 0}, sound: {lr: 0.015}}}")
    with pytest.raises(CellsFailed, match=r"2 of 4 cells failed:\s+frozen, seeds 0 and 1: Training collapsed"):
        ablate("alike", small)
    progress = capsys.readouterr().err
    assert progress.count("FAILED: Training collapsed") == progress.count("FAILED in the same way") == 1
    caution = ablation_cautions(load_study("alike"))[0]
    assert caution.startswith("2 of 4 cells are missing: “frozen”, seeds 0 and 1 (") and caution.count("collapsed") == 1


def test_an_unknown_study_or_option_says_where_yours_go(home, small):
    with pytest.raises(UserError, match=re.escape(f"Your own go in {home / 'experiments'}.")):
        ablate("mine", small)
    with pytest.raises(UserError, match=re.escape(f"Your own go in {home / 'conf' / 'arch'}.")):
        ablate({"arms": {"mine": {"arch": "mine"}}}, small)


def planned_arms(study, *words):
    """Each arm's own settings, by its name."""
    record = planning.plan(
        study, ["seeds=1", "simulation.matches=2000", "snapshot=simulated", *words], Planner()
    ).record
    return {arm.name: {word for word in arm.overrides if "simulat" not in word} for arm in record.arms}


@pytest.mark.parametrize("setting", ["epochs=2", "weight_decay=${seed}"])
def test_later_seeds_are_what_composing_would_give(setting, small):
    jobs = planning.plan({"arms": {"only": {}}, "seeds": 3}, ["arch=linear", setting, *small], Planner()).jobs
    assert jobs[2].cell.key == cell_of("arch=linear", setting, "seed=2", *small).key != jobs[1].cell.key


def test_a_level_of_the_grid_has_its_own_overrides():
    arms = planned_arms({"grid": {"arch": ["linear", "set"]}, "where": {"arch=set": {"arch.width": 8}}})
    assert arms == {"linear": {"arch=linear"}, "set": {"arch=set", "arch.width=8"}}


def test_the_command_line_reshapes_the_grid():
    arms = planned_arms("masking", "arch=set", "epochs=2,4", "lr=0.1")
    assert len(arms) == 6
    assert arms["set complete epochs=4"] == {"arch=set", "mask=complete", "epochs=4", "lr=0.1"}
    assert arms["linear uniform epochs=2"] == {"arch=linear", "mask=uniform", "epochs=2", "lr=0.1"}


@pytest.mark.parametrize(
    ("name", "arms"), [("masking", 5), ("mask_distribution", 4), ("grid", 9), ("schedule_length", 2), ("reference", 7)]
)
def test_shipped_studies_have_distinct_valid_cells(name, arms, small):
    record = planning.plan(str(shipped("experiments") / f"{name}.yaml"), [*small, "seeds=1"], Planner()).record
    assert len({cell.key for cell in record.cells}) == arms


def test_the_trees_study_shares_its_networks_with_the_models_study(small):
    pytest.importorskip("lightgbm")
    planner = Planner()
    trees, models = (
        {cell.arm: cell.key for cell in planning.plan(name, [*small, "seeds=1"], planner).record.cells}
        for name in ("trees", "models")
    )
    assert [arm for arm in trees if trees[arm] != models.get(arm)] == ["lightgbm", "lightgbm complete"]


@pytest.mark.parametrize(
    ("text", "word", "message"),
    [
        (TWO_ARMS, "seeds=0", "seeds=0"),
        (TWO_ARMS, "movers=199", "trains on no game of"),
        (TWO_ARMS, "seeds=9000", "over 10,000 cells"),
        (TWO_ARMS, "seeds=many", "or seeds=auto"),
        (TWO_ARMS, "minutes=5", "Add seeds=auto"),
        ("arms: {alone: {arch: linear}}", "seeds=auto", "nothing to decide"),
        (TWO_ARMS, "seed=1", "seeds=5"),
        (TWO_ARMS, "measures=6v6", "Unknown measure '6v6'"),
        (TWO_ARMS, "baseline=unifrom", "Did you mean 'uniform'"),
        (TWO_ARMS, "refit=true", "Refit the winner"),
        (TWO_ARMS, "epoks=2", "Did you mean 'epochs'"),
        (TWO_ARMS, "name=../up", "cannot name a study"),
        ("gird: {mask: [uniform]}", "seeds=1", "Did you mean 'grid'"),
        ("grid: {mask: []}", "seeds=1", "grid.mask"),
        ("{grid: {mask: [trace]}, where: {mask=trac: {lr: 1}}}", "seeds=1", "Did you mean 'mask=trace'"),
        ("question: Why?", "seeds=1", "no arms"),
        ("space: {lr: [1]}", "seeds=1", "dota-draft sweep"),
        ("grid: [", "seeds=1", "not valid YAML"),
        pytest.param("#" * 200_000, "seeds=1", "too large", id="large"),
    ],
)
def test_mistakes_are_named_before_any_run(text, word, message, define, small, store):
    with pytest.raises(UserError, match=re.escape(message)):
        ablate(define("mistaken", text), [*small, word])
    assert not mlflow_runs(store, "tags.study = 'mistaken'")
