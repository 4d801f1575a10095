"""`seeds=auto`."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from cells import mlflow_runs

from dota_draft.runs import stages
from dota_draft.runs.planner import Planner
from dota_draft.studies.ablation.contrasts import PAIR, Contrast
from dota_draft.studies.ablation.pairing import Compared
from dota_draft.studies.ablation.planning import plan
from dota_draft.studies.ablation.rounds import next_round
from dota_draft.studies.ablation.running import CellsFailed, ablate
from dota_draft.studies.loading import load_study
from dota_draft.studies.report.answer import answer
from dota_draft.studies.statistics import DIFFERS, LOOKS, Effect, judged


def family(margin=1.0, **pairs):
    """Each keyword names two arms, and gives their gap in each seed and its match error."""
    effects = [
        Effect(list(gaps), 200, np.std(gaps, ddof=1) / np.sqrt(len(gaps)), match_error, sequential=True)
        for gaps, match_error in pairs.values()
    ]
    margins = [margin] * len(pairs)
    contrasts = [Contrast(PAIR, name, "", {name[0]: 1, name[1]: -1}) for name in pairs]
    return [Compared(c, "", None, e) for c, e in zip(contrasts, judged(effects, margins), strict=True)], margins


CLEAR, SCATTERED, DROWNED = ([50, 50.01], 0.1), ([2, 6], 0.1), ([1, 1.1], 5)


@pytest.mark.parametrize(
    ("pairs", "options", "outcome"),
    [
        ({"ab": CLEAR}, {}, "decided"),
        ({"ab": CLEAR, "ac": DROWNED}, {}, "match noise"),
        ({"ab": CLEAR, "ac": DROWNED, "ad": SCATTERED}, {}, {"a": 3, "d": 3}),
        ({"ab": SCATTERED, "ac": SCATTERED}, {"failed": {"b"}}, {"a": 3, "c": 3}),
        ({"ae": SCATTERED}, {}, {"a": 3}),
        ({"ab": SCATTERED}, {"most_seeds": 2}, "most seeds"),
    ],
)
def test_only_comparisons_that_seeds_can_decide_get_more(pairs, options, outcome):
    assert next_round(*family(**pairs), dict.fromkeys("abcd", 2) | {"e": 6}, **options) == outcome


def test_false_differences_are_rare_over_all_the_looks():
    random, wrong = np.random.default_rng(0), {True: 0, False: 0}
    for gaps in random.normal(size=(600, LOOKS[-1])):
        looks = [Effect(list(gaps[:n]), 200, gaps[:n].std(ddof=1) / np.sqrt(n), 0.0) for n in LOOKS]
        for sequential in wrong:
            wrong[sequential] += any(
                replace(look, sequential=sequential).p_value(abs(look.value)) < 0.05 for look in looks
            )
    assert wrong[True] / 600 < 0.05 and wrong[False] / 600 > 0.2
    assert sum(replace(looks[0], sequential=True).seed_share(seeds) for seeds in LOOKS) <= 1


# `twin` trains the very models of `slow`, so their comparison is decided at once.
THREE_ARMS = """
settings: {arch: linear, epochs: 1, batch_size: 256}
arms: {slow: {lr: 0.0021}, twin: {lr: 0.0021, clip: 1000}, fast: {lr: 3}}
contrasts: [[twin, slow], [fast, slow]]
measures: [5v5]
"""


def test_a_study_runs_out_of_minutes_and_carries_on_until_it_is_decided(define, small, store, monkeypatch):
    name, words = define("rounds", THREE_ARMS), [*small, "seeds=auto"]
    parent = ablate(name, [*words, "minutes=0.0001"])
    assert ablate(name, [*words, "minutes=0.0001"]) == parent
    early = load_study(name)
    assert (early.record.stopped, len(early.record.cells)) == ("minutes", 6)
    assert "its minutes ran out" in " ".join(answer(early)) and "minutes=" in answer(early)[-1]

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "train_network", interrupt)
        ablate(name, words)
    assert load_study(name).record.stopped is None

    assert ablate(name, words) == parent
    study = load_study(name)
    seeds = study.record.seeds_by_arm
    assert study.record.stopped == "decided" and seeds["twin"] == 2 < seeds["fast"] == seeds["slow"]
    assert len(mlflow_runs(store, f"tags.mlflow.parentRunId = '{parent}'")) == sum(seeds.values())
    (gap,) = study.effects.filter(contrast="fast − slow").rows(named=True)
    assert gap["verdict"] == DIFFERS

    ablate(name, [*small, "seeds=2"])  # the same first cells, looked at once
    fixed, corrected = (each.effects.filter(contrast="fast − slow") for each in (load_study(name), early))
    assert corrected["value"][0] == fixed["value"][0] and corrected["seed_margin"][0] > 3 * fixed["seed_margin"][0]


REMEMBERING = """
from dota_draft.training.targets import outcome

SEEN = []

def target(lesson):
    print(len(SEEN))
    return outcome(lesson)
"""


def test_a_later_round_is_keyed_as_if_nothing_had_trained(home, small):
    (home / "remembering.py").write_text(REMEMBERING)
    study = {"seeds": "auto", "settings": {"arch": "linear"}, "grid": {"lr": [0.01, 0.02]}}
    words = [*small, "target._target_=remembering.target"]
    in_rounds, at_once = plan(study, words, Planner()), plan(study, [*words, "seeds=3"], Planner())
    sys.modules["remembering"].SEEN.append("what training leaves behind")
    in_rounds.add_seeds({"lr=0.01": 3, "lr=0.02": 3})
    assert in_rounds.record.cells == at_once.record.cells


def test_an_arm_that_fails_ends_its_rounds(define, small):
    study = "{seeds: auto, settings: {arch: linear, epochs: 1}, arms: {frozen: {lr: 0}, sound: {lr: 0.015}}}"
    with pytest.raises(CellsFailed, match="2 of 4 cells failed"):
        ablate(define("failing-rounds", study), small)
    assert load_study("failing-rounds").record.stopped is None
