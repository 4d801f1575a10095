"""What a report says first, on planted results whose truth is known."""

from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from dota_draft.evaluation.jackknife import Blocks
from dota_draft.studies import figures
from dota_draft.studies.definition import Range
from dota_draft.studies.loading import load_study
from dota_draft.studies.report.answer import answer, is_confirmed
from dota_draft.studies.report.cautions import ablation_cautions
from dota_draft.studies.report.printing import print_summary
from dota_draft.studies.report.tables import effect_tables
from dota_draft.studies.search.results import weigh_keys
from dota_draft.studies.statistics import DIFFERS, UNDECIDED, Effect, judged, needed_to_settle

ARMS = ("linear complete", "linear uniform", "set complete", "set uniform")
CONSTANT = 0.69


def plant(replicate, by_measure):
    measured = replicate.blocks
    replicate.blocks = lambda name, part=None: by_measure.get(name) or measured(name, part)


def planted(demo, losses, measure="scored", noise=0.0001):
    """The 2 × 2 study with six seeds, and with these means in the order of `ARMS`."""
    study, random = load_study(demo, f"measures={measure}"), np.random.default_rng(0)
    for arm, loss in zip(ARMS, losses, strict=True):
        study.runs[arm] = {seed: copy(study.first(arm)) for seed in range(6)}
        for replicate in study.runs[arm].values():
            values = loss + random.normal(0, noise) + random.normal(0, noise, 200)
            plant(replicate, {measure: Blocks.of(values), "constant": Blocks.of(np.full(200, CONSTANT))})
    return study


def test_undecided_arms_at_the_top_come_first_and_failures_are_named(demo):
    study = planted(demo, [0.68, 0.68, CONSTANT, 0.72], noise=0.001)
    said = answer(study)
    assert said[0].startswith("The top two arms are not yet told apart.") and "told apart from it" in said[0]
    assert "“set complete” and “set uniform” are clearly behind" in said[1]
    assert "“set uniform” is worse than the constant" in said[1]
    assert "In log loss on scored states, “set complete” is level with the constant" in said[1]
    assert said[2].startswith("The choice of arch matters most") and "They interact" in said[2]
    assert "seeds" in said[3] and study.standings["seeds_needed"][1] > 6


def test_a_state_at_which_an_arm_is_level_with_the_constant_is_named(demo):
    said = " ".join(answer(planted(demo, [0.68, 0.68, 0.68, CONSTANT], measure="1v0")))
    assert "In log loss at 1v0, “set uniform” is level with the constant" in said and "learned nothing" not in said


def test_equal_factors_are_not_ranked_and_nothing_is_left_to_settle(demo):
    said = " ".join(answer(planted(demo, [0.66, 0.67, 0.67, 0.68])))
    assert said.startswith("“linear complete” has the best") and "matter about equally" in said
    assert not any(word in said for word in ("told apart", "settle", "interact", "constant"))


@pytest.mark.parametrize(("measure", "leader"), [("auc", ARMS[3]), ("brier", ARMS[0]), ("enemy_gain", ARMS[3])])
def test_any_measure_ranks_the_arms_its_own_way(demo, measure, leader):
    study = planted(demo, [0.1, 0.4, 0.4, 0.7], measure)
    assert answer(study)[0].startswith(f"“{leader}” has the best {study.measure.label} (")
    assert ("lower is better" if measure == "brier" else "higher is better") in answer(study)[0]
    assert "better" not in figures.arms(study).get_suptitle(), "its axis is of gaps, where more is always worse"
    assert study.standings["gap"].to_list()[1:] == pytest.approx([0.3, 0.3, 0.6], abs=0.001)
    bars = [line.get_xdata() for line in figures.arms(study).axes[0].lines if line.get_linewidth() == 2]
    assert np.array(bars) == pytest.approx(study.standings["low", "high"].to_numpy()[1:])


def test_a_gap_over_fewer_seeds_than_its_means_says_so(demo):
    assert "share" not in " ".join(ablation_cautions(planted(demo, [0.66, 0.67, 0.67, 0.68])))
    study = planted(demo, [0.66, 0.67, 0.67, 0.68])
    del study.runs["set uniform"][5]
    assert "“set uniform” 5). A gap uses only the seeds that its arms share" in " ".join(ablation_cautions(study))
    assert study.standings["seeds"].to_list() == [None, 6, 6, 5]


@pytest.mark.parametrize(
    ("winner", "noise", "start"),
    [
        (0.67, 1e-4, "Yes: "),
        (0.69, 1e-4, "No: the winner is worse"),
        (0.68, 1e-5, "No: any"),
        (0.68, 0.01, "No, not on"),
    ],
)
def test_a_confirmation_answers_yes_or_no(demo, winner, noise, start):
    study = planted(demo, [0.68, winner, 0, 0], noise=noise)
    names = dict(zip(ARMS, ["untuned", "winner"], strict=False))
    study.runs = {new: study.runs[old] for old, new in names.items()}
    study.arms = {new: study.arms[old].model_copy(update={"name": new, "levels": {}}) for old, new in names.items()}
    study.record.arms, study.record.command = list(study.arms.values()), "dota-draft confirm 12345678"
    assert answer(study)[0].startswith(start) and is_confirmed(study) == (start == "Yes: ")


def two_measures(demo, first, second, *words):
    """As `planted`, with these means for the log loss on scored states and for the AUC."""
    study, random = planted(demo, first), np.random.default_rng(1)
    both = load_study(demo, "measures=scored,auc", *words)
    both.runs = study.runs
    for arm, value in zip(ARMS, second, strict=True):
        for replicate in both.runs[arm].values():
            plant(replicate, {"auc": Blocks.of(value + random.normal(0, 1e-5) + random.normal(0, 1e-5, 200))})
    return both


def test_a_baseline_gets_a_verdict_on_every_measure_and_otherwise_only_upsets_are_told(demo):
    losses, aucs = [0.66, 0.67, 0.67, 0.68], [0.6, 0.7, 0.6, 0.5]
    said = " ".join(answer(two_measures(demo, losses, aucs, "baseline=linear complete")))
    verdicts = "“linear uniform” is better; “set uniform” is worse; “set complete” is equivalent."
    assert f"Against “linear complete” in AUC at 5v5, {verdicts}" in said and "clearly ahead" not in said
    said = " ".join(answer(two_measures(demo, losses, aucs)))
    assert "“linear uniform” is clearly ahead of “linear complete”" in said and "Against" not in said


def test_a_breakdown_is_answered_or_said_to_be_empty(demo):
    study = load_study(demo, "measures=5v5", "by=rank,length")
    effects, parts = study.breakdown_effects, study.breakdown.filter(by="rank")["part"].n_unique()
    study.breakdown_effects = effects.with_columns(verdict=pl.lit(UNDECIDED))
    assert f"By rank bracket, arms are shown to differ in none of the {parts} parts." in " ".join(answer(study))
    study.breakdown_effects = effects.filter(by="rank").with_columns(
        verdict=pl.when(part="Legend").then(pl.lit(DIFFERS)).otherwise(pl.lit(UNDECIDED))
    )
    assert f"By rank bracket, arms are shown to differ in 1 of the {parts} parts: Legend." in answer(study)
    (empty,) = [caution for caution in ablation_cautions(study) if "breakdown" in caution]
    assert empty.startswith("There is no breakdown by game length: too few"), "simulated matches have no length"


def test_an_open_gap_whose_interval_excludes_zero_is_explained(demo, capsys):
    study = planted(demo, [0.68, 0.68, CONSTANT, 0.72], noise=0.001)
    print_summary(study)
    assert "exclude zero" not in capsys.readouterr().out
    study.standings = study.standings.with_columns(pl.col("seeds_needed").clip(0, 8), low=pl.col("gap") / 2)
    print_summary(study)
    assert "An interval can exclude zero" in capsys.readouterr().out and "8 seeds in all" in " ".join(answer(study))


def test_a_missing_arm_is_not_compared(demo):
    study = planted(demo, [0.66, 0.67, 0.67, 0.68])
    del study.runs["set uniform"], study.arms["set uniform"]
    assert "“set uniform” is not compared" in " ".join(answer(study))
    rows = {row[0]: row[2] for row in next(effect_tables(study)).rows}
    assert rows["set uniform − set complete"] == rows["set − linear"] == "not compared"
    assert rows["set complete − linear complete"] == "differs"


def test_other_training_or_measuring_code_is_said(demo):
    assert "CODE" not in " ".join(ablation_cautions(load_study(demo)))
    study = load_study(demo)
    one = study.first("set uniform")
    one.run.tags["trainer_version"] = "another"
    readings = one.readings(one.measure("5v5").measurement)
    readings[0] = replace(readings[0], code="0.1.0", current=False)
    said = " ".join(ablation_cautions(study))
    assert "trained by DIFFERENT CODE" in said and "DIFFERENT MEASURING CODE" in said
    assert "“set uniform” are stored records" in said
    assert study.effect({"set uniform": 1, "set complete": -1}, "5v5") is None
    assert study.effect({"linear uniform": 1, "set complete": -1}, "5v5")
    assert "not compared" in {row[2] for table in effect_tables(study) for row in table.rows} and answer(study)


@pytest.mark.parametrize(("seed_noise", "match_noise"), [(0.002, 0.001), (0.0002, 0.02)])
def test_what_is_said_to_settle_a_gap_mostly_does(seed_noise, match_noise):
    random, gap = np.random.default_rng(0), 0.001
    seeds, matches = needed_to_settle(Effect([gap] * 3, 200, seed_noise / 3**0.5, match_noise / 200**0.5), 0.0005)

    def settled(seeds, matches):
        values = gap + random.normal(0, seed_noise, (seeds, 1)) + random.normal(0, match_noise / matches**0.5, 200)
        return judged([Effect.of(values)], [0.0005])[0].verdict != UNDECIDED

    assert np.mean([settled(3, 1) for _ in range(100)]) < 0.3
    assert 0.65 < np.mean([settled(seeds, matches) for _ in range(100)]) < 0.99


def test_a_setting_with_no_effect_seldom_stands_out():
    """On random searches of 14 trials. benchmarks/importance.py does the same under TPE."""
    random, space = np.random.default_rng(0), {"lr": Range(low=0.0, high=1.0), "clip": Range(low=50, high=100)}
    space["decay"], named = ["cosine", "linear", "none"], []
    for _ in range(150):
        draws = zip(random.random(14), random.uniform(50, 100, 14), random.choice(space["decay"], 14), strict=True)
        params = [dict(zip(space, draw, strict=True)) for draw in draws]
        badness = np.array([(trial["lr"] - 0.6) ** 2 for trial in params]) + random.normal(0, 0.01, 14)
        badness[badness > 0.15] = np.inf  # pruned
        named.append({key for key, evidence in weigh_keys(space, params, badness).items() if evidence.stands_out})
    assert np.mean([bool(keys - {"lr"}) for keys in named]) < 0.1 < 0.6 < np.mean(["lr" in keys for keys in named])
