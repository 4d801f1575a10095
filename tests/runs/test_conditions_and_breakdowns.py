"""Columns that choose the training matches (`train_where`), and that cut the held-out ones into parts (`by=`)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cells import cell_of
from small_roster import small_matches

from dota_draft import api
from dota_draft.data.columns import Column, Kind
from dota_draft.data.pairs import count_pairs
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.data.where import satisfying
from dota_draft.errors import UserError
from dota_draft.evaluation.breakdowns import parts
from dota_draft.evaluation.held_out import held_out_for
from dota_draft.runs.compose import compose, expand
from dota_draft.runs.model import untrained_model
from dota_draft.studies.report.tables import breakdown_tables

COUNT = 2000
BRIEF = ["snapshot=kept", "arch=linear", "epochs=1"]


def write(name, seed=0):
    random = np.random.default_rng(seed)
    regions = random.choice(["EU", "US, east", "", *"abcdefghij"], COUNT, p=[0.5, 0.3, 0.1, *[0.01] * 10])
    matches = replace(small_matches(COUNT), duration=1200 + np.arange(COUNT, dtype=np.int32) * 7 % 2400)
    matches = matches.with_columns(
        region=Column.category(regions),
        server=Column.category(random.integers(1, 4, COUNT)),
        party=Column.number(random.integers(1, 4, COUNT)),
        level=Column.number(random.normal(size=(COUNT, 10))),
        lane=Column.category(random.choice(["top", "mid"], (COUNT, 10))),
        account=Column(random.integers(1, 99, (COUNT, 10), np.int32), Kind.IDENTITY),
    )
    write_snapshot(name, matches, "", {})
    return open_snapshot(name)


@pytest.fixture
def kept():
    return write("kept")


def labels(matches, name):
    column = matches.column(name)
    return np.array(["", *column.labels])[column.values]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("duration > 1800 AND NOT radiant_win", lambda m: (m.duration > 1800) & ~m.radiant_win),
        ("region IN ('EU', 'US, east')", lambda m: np.isin(labels(m, "region"), ["EU", "US, east"])),
        ("'EU' <> region", lambda m: ~np.isin(labels(m, "region"), ["EU", ""])),
        ("server = 2", lambda m: labels(m, "server") == "2"),
        ("ARRAY_LOWER(level) > -1", lambda m: m.column("level").values.min(1) > -1),
        ("region IN ('EU', 'R&D')", lambda m: labels(m, "region") == "EU"),
        ("ARRAY_CONTAINS(heroes, 14)", lambda m: (m.heroes == 14).any(1)),
        ("duration > AVG(duration)", lambda m: m.duration > m.duration.mean()),
    ],
)
def test_a_condition_chooses_among_the_folds_training_matches(kept, condition, expected):
    unfiltered = cell_of(*BRIEF, "folds=3", "fold=1")
    cell = cell_of(*BRIEF, "folds=3", "fold=1", f"train_where={condition}")
    assert np.array_equal(cell.matches.heroes, unfiltered.matches.heroes[expected(unfiltered.matches)])
    assert cell.eval_set == unfiltered.eval_set and cell.key != unfiltered.key


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("durtion > 1", "Did you mean 'duration'"),
        ("duration >", "Cannot apply"),
        ("duration > 1 region", "Cannot apply"),
        ("region = 3", "cannot compare"),
        ("duration", "not true or false"),
        ("duration > 1800 & radiant_win", "Write AND"),
        ("true", "not true or false"),
        ("duration < 0", "Only 0 matches"),
        ("account[1] = 5", "identifies players"),
        ("duration IN (SELECT a FROM read_csv('absent.csv'))", "may not hold SELECT"),
    ],
)
def test_a_bad_condition_gets_one_line(kept, condition, message):
    with pytest.raises(UserError, match=message) as refusal:
        cell_of(*BRIEF, f"train_where={condition}")
    assert "\n" not in str(refusal.value)


def test_the_manuals_conditions_apply(kept):
    page = (Path(__file__).parents[2] / "docs/reference/training.md").read_text(encoding="utf-8")
    section = page.split("### Conditions")[1]
    rows = [line for line in section.split("\n#")[0].splitlines() if line.startswith("|")]
    examples = [example for row in rows for example in re.findall("`(.+?)`", row.split("|")[-2])]
    matches = kept.matches.with_columns(games=kept.matches.column("level"))
    assert examples and all(len(satisfying(example, matches)) == COUNT for example in examples)


def test_conditions_are_read_quoted_or_bare_and_make_an_axis():
    runs = expand([r"train_where=null,'region = \'EU\'',region IN ('a', 'b,c'),'duration > 1800'"])
    conditions = [compose(words).selection.train_where for words in runs]
    assert conditions == [None, "region = 'EU'", "region IN ('a', 'b,c')", "duration > 1800"]


def test_a_key_follows_the_columns_of_the_condition_alone(kept):
    assert write("other", seed=1).manifest.hash == kept.manifest.hash

    def keys(condition):
        return {cell_of(*BRIEF, f"snapshot={name}", f"train_where={condition}").key for name in ("kept", "other")}

    assert (len(keys("party = 1")), len(keys("duration > 1800"))) == (2, 1)


def test_filtered_arms_pair_and_their_models_know_their_rows(kept):
    study = {"name": "where", "seeds": 1, "grid": {"train_where": [None, "region = 'EU'"]}}
    study = api.ablate(study, *BRIEF, measures="5v5", by="region")
    training, in_europe = kept.split("train"), labels(kept.split("train"), "region") == "EU"
    arm = "train_where=region = 'EU'"
    assert len(study.effects) == 1 and study.training_matches(arm) == in_europe.sum()
    assert study.breakdown_effects["part"].to_list()[:2] == ["EU", "US, east"]
    assert any("by region" in table.title for table in breakdown_tables(study, "region"))

    run, chosen = api.load_run(study.first(arm).run.id), training.take(np.flatnonzero(in_europe))
    assert np.array_equal(run.model.pairs.enemy_wins, count_pairs(chosen, 201).enemy_wins)
    assert np.array_equal(held_out_for(run.model, kept, "val").training.heroes, chosen.heroes)
    # It can be the history of the matches that it left out, and of no others.
    taught = "snapshot=kept", "recipe=quick", f"history={run.id}"
    assert cell_of(*taught, "train_where=region <> 'EU'").histories
    with pytest.raises(UserError, match="those very rows"):
        cell_of(*taught, "train_where=party = 1")

    # The same matches with other regions are measured again.
    write("other", seed=1)
    here, there = (api.evaluate(run, name, measures="5v5", by="region").measures for name in ("kept", "other"))
    assert here["value"][0] == there["value"][0] and here["value"][1] != there["value"][1]


def test_folds_share_their_parts(kept):
    whole, found = kept.split("trainval"), {}
    for fold in range(2):
        cell = cell_of(*BRIEF, "folds=2", f"fold={fold}")
        matches = held_out_for(untrained_model(cell, ""), kept, "trainval", cell.eval_set.fold)
        for by in ("region", "party", "duration", "level"):
            for _, label, rows in parts(matches, by):
                found.setdefault(by, {}).setdefault(label, []).extend(rows + cell.eval_set.fold[0])
    regions = labels(whole, "region")
    assert found["region"]["EU"] == np.flatnonzero(regions == "EU").tolist()
    assert len(found["region"]["all others"]) > 40 and set(regions[found["region"]["all others"]]) < {*"abcdefghij"}
    assert found["party"]["3"] == np.flatnonzero(whole.column("party").values == 3).tolist()
    for by, values in (("duration", whole.duration), ("level", whole.column("level").values.mean(1))):
        fifths = [values[rows] for rows in found[by].values()]
        assert [len(fifth) for fifth in fifths] == pytest.approx([360] * 5, abs=2)
        assert all(fifths[place].max() < fifths[place + 1].min() for place in range(4))
    assert next(iter(found["level"])).startswith("mean under -0.")


@pytest.mark.parametrize(
    ("by", "message"),
    [("account", "identifies players"), ("lane", "several labels"), ("rnak", "mean 'rank'"), ("../x", "must be one")],
)
def test_a_bad_breakdown_is_refused_before_training(kept, home, by, message):
    with pytest.raises(UserError, match=message):
        api.ablate({"name": "bad", "grid": {"lr": [0.1, 0.2]}}, *BRIEF, by=by)
    assert not list(home.glob("mlruns/models/*"))
