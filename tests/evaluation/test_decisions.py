import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from dota_draft import api
from dota_draft.data.columns import Column, Kind
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK, RANKED_ROUNDS, DraftFormat
from dota_draft.evaluation.picks.decisions import drafts_of
from dota_draft.studies.report.cautions import ablation_cautions

CAPTAINS, MIXED = DraftFormat(("FSSFSFSFSF",)), DraftFormat(assumed=True)
IN_TURNS, IN_ROUNDS = [[0, 2, 3, 4, 5], [1, 1, 2, 3, 4]], [[0, 0, 2, 2, 4]] * 2  # enemies seen, first team first
TRACE = [0, 5, 6, 1, 7, 2, 8, 3, 9, 4]


def with_bans(matches, *bans):
    """Each ban is a hero and the number of picks before it."""
    values = np.array([[(hero, 0, picks) for hero, picks in bans]] * len(matches), np.int16)
    return matches.with_columns(bans=Column(values, Kind.BANS))


def one_match(trace=TRACE):
    lineup = np.arange(1, 11, dtype=np.int16)[None]
    return replace(simulate(Simulation(100))[:1], heroes=lineup, trace_rows=np.array([0]), trace_slots=np.int8([trace]))


def decisions_of(matches, draft_format):
    drafts = drafts_of(matches, np.random.default_rng(0), draft_format=draft_format)
    return [drafts.decisions(pick) for pick in range(5)]


def enemies_shown(match, draft_format):
    boards = np.array([decisions.boards for decisions in decisions_of(match, draft_format)])
    return [np.count_nonzero(enemies, axis=1).tolist() for enemies in (boards[:, 0, 5:], boards[:, 1, :5])]


def test_a_picker_sees_the_enemies_that_the_format_shows():
    match = one_match()
    untraced = replace(match, trace_rows=match.trace_rows[:0], trace_slots=match.trace_slots[:0])
    assert enemies_shown(match, CAPTAINS) == IN_TURNS
    assert enemies_shown(untraced, CAPTAINS) in (IN_TURNS, IN_TURNS[::-1])
    assert enemies_shown(match, RANKED_ROUNDS) == enemies_shown(match, MIXED) == IN_ROUNDS
    assert enemies_shown(with_bans(match, (20, 0), (21, 10)), MIXED) == IN_ROUNDS
    assert enemies_shown(with_bans(match, (20, 4)), MIXED) == IN_TURNS
    assert enemies_shown(one_match([0, 1, 2, 5, 6, 7, 3, 8, 4, 9]), MIXED) == [[0, 0, 0, 3, 4], [3, 3, 3, 4, 5]]


def test_a_hero_is_not_offered_once_it_is_banned():
    def banned(draft_format):
        match = with_bans(one_match(), (20, 0), (21, 4), (22, 10), (1, 0))  # hero 1 was played all the same
        radiants = [decisions.unavailable[0] for decisions in decisions_of(match, draft_format)]
        assert 1 not in radiants[0]
        return [sorted(heroes[heroes > 10]) for heroes in radiants]

    assert banned(CAPTAINS) == [[20, 22]] * 2 + [[20, 21, 22]] * 3  # when 22 was banned is unknown
    assert banned(RANKED_ROUNDS) == [[20, 21, 22]] * 5


def test_a_run_follows_its_snapshots_format_and_bans(few_heroes):
    matches = simulate(Simulation(600))
    matches = replace(matches, trace_rows=np.arange(600), trace_slots=np.int8([TRACE] * 600))
    write_snapshot("league", matches, "Captains Mode", {})
    write_snapshot("banning", with_bans(matches, *((hero, 0) for hero in matches.heroes[0])), "Captains Mode", {})
    run = api.train("arch=linear", "mask=scored", snapshot="league", epochs=1)
    assert run.model.card.draft_format == CAPTAINS

    study = api.load_study("runs", measures="scored,asked")
    losses = study.first(study.ranking[0]).losses.means()
    for name in ("scored", "asked"):
        expected = sum(CAPTAINS.summaries[name][r, d] * losses[f"{r}v{d}"] for r, d in np.ndindex(6, 6))
        assert study.leaderboard[name][0] == pytest.approx(expected, abs=1e-9)
    assert "in captains' turns" in " ".join(ablation_cautions(study))

    plain, banning = (api.evaluate(run, name, replay=True).replay for name in ("league", "banning"))
    assert plain["draft_format"] == CAPTAINS.as_dict() and plain["picks"] != banning["picks"]


def test_runs_are_paired_only_on_the_same_bans(few_heroes, home):
    matches = simulate(Simulation(600))
    write_snapshot("plain", matches, RANKED_ALL_PICK, {})
    write_snapshot("banning", with_bans(matches, *((hero, 0) for hero in matches.heroes[0])), RANKED_ALL_PICK, {})
    blind = api.train("arch=linear", "diagnostics.replay=true", snapshot="plain", epochs=1)
    api.train("arch=linear", "diagnostics.replay=true", "inputs=[bans]", snapshot="banning", epochs=1)
    (home / "mlruns" / "models" / f"{blind.id}.safetensors").rename(kept := home / "kept")

    def compared_in(model_file):
        (home / "mlruns" / "models" / f"{blind.id}.safetensors").write_bytes(model_file)
        study = api.load_study("runs", measures="scored,replay_gain")
        return [name for name in ("scored", "replay_gain") if study.effect(dict.fromkeys(study.runs, 1), name)]

    assert compared_in(b"damaged") == ["scored"]  # its replay score stays that without bans
    assert compared_in(kept.read_bytes()) == ["scored", "replay_gain"]


@pytest.mark.parametrize("name", ["captains-2015", "captains-2020-2023"])
def test_real_captains_see_every_earlier_pick_and_ban(real_data, home, name):
    with gzip.open(real_data / f"{name}.jsonl.gz", "rt") as file:
        lines = file.readlines()[::40]
    (home / "some.jsonl").write_text("".join(lines))
    snapshot = open_snapshot(api.ingest(home / "some.jsonl", "some", modes="all").name)
    steps = {row["match_id"]: row["picks_bans"] for row in map(json.loads, lines)}
    matches = snapshot.split("trainval")
    assert len(matches.trace_rows) == len(matches) > 700
    for decisions in decisions_of(matches, snapshot.draft_format):
        rows = zip(np.tile(matches.match_id, 2), decisions.picked, decisions.boards, decisions.banned, strict=True)
        for match_id, picked, board, banned in rows:
            turn = next(step["order"] for step in steps[match_id] if step["hero_id"] == picked)
            earlier = [step for step in steps[match_id] if step["order"] < turn]
            assert set(board) - {0} == {step["hero_id"] for step in earlier if step["is_pick"]}
            assert set(banned) - {0} == {step["hero_id"] for step in earlier if not step["is_pick"]}
