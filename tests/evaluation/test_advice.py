import json
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import torch
from cells import held_out
from matplotlib.text import Text

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import Manifest, Snapshot
from dota_draft.draft.boards import pack
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError
from dota_draft.evaluation.figures import coverage_figure, movers_figure
from dota_draft.evaluation.jackknife import estimate
from dota_draft.evaluation.measurements import LOSSES, WORTH, pair_diagnostics, usual_measurements
from dota_draft.evaluation.measures import find_measure
from dota_draft.evaluation.picks import answer_key
from dota_draft.evaluation.picks.pair_scores import count_split, judge_pairs, pair_chances
from dota_draft.evaluation.picks.rankers import RANKERS, TableScorer, random_scores, rivals_and_controls
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.evaluation.tables import print_answer_key, print_diagnostics, print_replay

HUNTER, PREY = 14, 36


def in_memory(matches, train, val, simulation=None):
    sizes = {"train": train, "val": val, "test": len(matches) - train - val}
    return Snapshot(Manifest("few", "0" * 64, "", "match_id", sizes, RANKED_ALL_PICK, None, None, simulation), matches)


def diagnose(scorer, counts, snapshot, settings, trained_here=True):
    """The record of pair diagnostics, with the other measurements of advice and all their metrics beside it."""
    matches = held_out(snapshot, counts, trained_here)
    asked = [each for each in usual_measurements(settings) if each not in (LOSSES, WORTH)]
    records = {measurement.name: measurement.take(scorer, matches) for measurement in asked}
    metrics = {k: v for each in asked for k, v in each.metrics(records[each.name], "val").items()}
    return records.pop("advice") | records | {"metrics": metrics}


def print_advice(record):
    print_diagnostics(record)
    if "replay" in record:
        print_replay(record["replay"], "val")
    if "answer_key" in record:
        print_answer_key(record["answer_key"])


@pytest.fixture(scope="module")
def matches():
    return simulate(Simulation(10_000))


@pytest.fixture(scope="module")
def training(matches):
    return count_pairs(matches[:8000], 201)


@pytest.fixture(scope="module")
def record(matches, training):
    """Of a model that is the baseline plus one counter, after a trip through JSON."""
    synergy, counter = np.zeros((2, 201, 201))
    counter[HUNTER, PREY], counter[PREY, HUNTER] = 5, -5
    model = TableScorer(rivals_and_controls(training)["baseline"].strength, (synergy, counter))
    snapshot = in_memory(matches, 8000, 1000, {"matches": len(matches)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answer_key, "REGRET_MATCHES", 5)
        result = diagnose(model, training, snapshot, Diagnostics(5, replay=True, answer_key=True))
    return json.loads(json.dumps(result, allow_nan=False))


def test_ranked_traces_reach_20_states_and_uniform_wastes_44_per_cent(record):
    coverage = record["coverage"]
    assert (coverage["traces"], coverage["states"]) == (450, 20)
    wasted = {"prefix": 16 / 0.36, "traces": 16 / 0.36, "asked": 29 / 0.36, "scored": 26 / 0.36}
    assert coverage["masks"]["uniform"]["outside"] == pytest.approx(wasted)
    assert coverage["masks"]["trace"]["outside"]["prefix"] == coverage["masks"]["scored"]["outside"]["scored"] == 0


def test_controls_and_rivals_stand_beside_every_result(record):
    for result in (result for views in record["pairs"].values() for result in views.values()):
        spearman, rankers = result["partial_spearman"], result["top_five"]["rankers"]
        assert rankers.keys() == spearman.keys() == RANKERS.keys()
        assert spearman["constant"] is spearman["baseline"] is spearman["context_hidden"] is None
        assert abs(spearman["random"]) < 0.05
        assert rankers["context_hidden"]["gain"] == {"value": 0, "low": 0, "high": 0}
    enemy = {
        view: result["top_five"]["rankers"]["raw_pairs"]["gain"] for view, result in record["pairs"]["enemy"].items()
    }
    assert enemy["training"]["low"] > 5 > enemy["held_out"]["high"], "raw rates flatter themselves in-sample"


def test_stored_replicates_give_the_interval_back(record):
    for comparison in (record["replay"]["picks"]["all"], record["pairs"]["enemy"]["training"]["top_five"]):
        gain = comparison["rankers"]["model"]["gain"]
        assert estimate(gain["value"], comparison["replicates"]) == pytest.approx(gain, abs=1e-4)


def test_the_true_gain_counts_the_matches_whose_picks_were_judged(record):
    assert find_measure("true_gain").read(record["answer_key"]).sizes.sum() == 5


def test_the_one_counter_is_the_one_promotion(record, matches):
    movers = record["movers"][str(PREY)]
    assert (movers["heroes"][0], movers["model_place"][0]) == (HUNTER, 1)
    assert np.greater(movers["model_place"], movers["baseline_place"]).tolist() == [False] + [True] * 9
    rows, slots = np.nonzero(matches.heroes[:8000] == HUNTER)
    won = matches.radiant_win[rows] == (slots < 5)
    against = ((matches.heroes[rows] == PREY) & ((np.arange(10) < 5) != (slots[:, None] < 5))).any(1)
    assert movers["games"][0] == against.sum()
    assert movers["matchup"][0] == pytest.approx(100 * (won[against].mean() - won.mean()), abs=0.01)
    assert len(record["movers"]) == 127 and record["movers"]["1"]["heroes"] == []


def test_metrics_tables_and_figures_need_only_the_record(record, capsys):
    metrics = record["metrics"]
    model = record["pairs"]["enemy"]["held_out"]["top_five"]["rankers"]["model"]
    assert (metrics["advice/val/enemy/top5"], metrics["advice/val/enemy/top5_gain"]) == (
        model["score"],
        model["gain"]["value"],
    )
    assert metrics["advice/val/truth/regret"] > 0 and "advice/val/replay/gain_low" in metrics
    assert "advice/train/teammate/partial_spearman" not in metrics, "it ranks teammates as the baseline does"
    print_advice(record)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("SIMULATED", "in-sample", "Replay gain", "true regret", "44.4"))
    figures = {"44%": coverage_figure(record), hero_name(HUNTER): movers_figure(record, PREY)}
    for expected, figure in {**figures, "as the baseline does": movers_figure(record, 1)}.items():
        figure.savefig(BytesIO(), dpi=20)
        words = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "SIMULATED" in words and expected in words
    with pytest.raises(UserError, match="Hero 24 has no training games"):
        movers_figure(record, 24)


def test_an_undefined_score_names_a_threshold_that_works(matches, training, capsys):
    def judged(min_games, held_out=1000):
        record = diagnose(random_scores, training, in_memory(matches, 2000, held_out), Diagnostics(min_games))
        return record, record["pairs"]["enemy"]["held_out"]

    record, result = judged(300)
    assert result["top_five"] is None and "advice/val/enemy/top5" not in record["metrics"]
    print_advice(record)
    assert result["undefined"] in capsys.readouterr().out
    assert "min_games=" not in result["undefined"]  # 1,000 matches are too few at any threshold
    suggested = int(judged(300, 8000)[1]["undefined"].split("min_games=")[1].split()[0])
    assert judged(suggested, 8000)[1]["contexts"] >= 30 > judged(suggested + 1, 8000)[1]["contexts"]


def test_another_snapshot_never_shows_the_scorer_an_untrained_hero(matches, training, capsys):
    later = matches[2000:]
    later = replace(later, heroes=np.where(later.heroes == 155, 300, later.heroes))

    def strict(boards, brackets):
        assert boards.dtype == brackets.dtype == torch.int64 and torch.equal(boards, pack(boards))
        assert boards.max() <= 155
        return random_scores(boards, brackets)

    settings = Diagnostics(5, replay=True, answer_key=True)
    record = diagnose(strict, training, in_memory(later, 7000, 1000), settings, trained_here=False)
    assert record["replay"]["skipped"] == (later.heroes[7000:] == 300).sum() > 0
    gains = {view: result["top_five"]["rankers"]["model"]["gain"] for view, result in record["pairs"]["enemy"].items()}
    assert not record["trained_here"] and gains["training"]["low"] is None and gains["held_out"]["low"] is not None
    print_advice(record)
    printed = capsys.readouterr().out
    assert "no intervals" in printed and "No answer key" in printed and "SIMULATED" not in printed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("train", "val"), [(1, 1), (2, 1), (90, 30)])
def test_tiny_snapshots_give_a_whole_record(matches, train, val, capsys):
    snapshot = in_memory(matches[: train + val], train, val)
    settings = Diagnostics(1, 5, replay=True)
    record = diagnose(random_scores, count_pairs(snapshot.split("train"), 201), snapshot, settings)
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    print_advice(record)
    assert "State coverage" in capsys.readouterr().out


@pytest.mark.parametrize(
    "setting", [{"min_games": 0}, {"min_candidates": 4}, {"alternatives": 0}, {"alternatives": 99}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(UserError, match=f"diagnostics.{next(iter(setting))}="):
        Diagnostics(**setting)


def test_the_measures_share_small_boards_and_score_only_the_teammates_that_count(matches, training):
    asked = []

    def model(boards, bracket):
        asked.append(torch.column_stack([boards, bracket])[boards.count_nonzero(1) <= 2])
        return random_scores(boards, bracket)

    judged, settings = held_out(in_memory(matches, 8000, 1000), training), Diagnostics(40, 10)
    advice = pair_diagnostics(settings).take(model, judged)
    pairs = advice["pairs"]["teammate"]["training"]["pairs"]
    boards = torch.cat(asked)[:, :10].unique(dim=0)
    assert 0 < pairs / 2 <= (boards[:, 1] > 0).sum() <= pairs
    asked.clear()
    LOSSES.take(model, judged)
    duels = (torch.cat(asked)[:, [0, 5]] > 0).all(1)
    assert duels.sum() <= len(judged.trace_rows) < len(judged)  # only the real prefixes are scored afresh

    heroes, mix = np.flatnonzero(training.hero_games), training.bracket_games / training.bracket_games.sum()
    every_pair = sum(share * pair_chances(random_scores, heroes, rank)[1] for rank, share in enumerate(mix) if share)
    scores = dict.fromkeys(RANKERS, every_pair)
    expected = judge_pairs(scores, count_split(matches[:8000], heroes)["teammate"], settings)["top_five"]
    found = advice["pairs"]["teammate"]["training"]["top_five"]
    assert found["rankers"]["model"]["score"] == expected["rankers"]["model"]["score"]
    assert judged.remembering(random_scores).scorer is random_scores
