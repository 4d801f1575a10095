"""`history=` and `init_from` through the API, on made-up matches that are stored as if they were real."""

from dataclasses import replace

import numpy as np
import pytest
from cells import cell_of
from small_roster import small_matches

from dota_draft import api
from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import write_snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.models.scoring import ANY_RANK
from dota_draft.teacher.practice import with_made_up_lineups

MATCHES = simulate(Simulation(14_000, patches=2, newest_patch=0.5))
MATCHES = replace(MATCHES, match_id=MATCHES.match_id + 8 * 10**9)
QUICK = {"recipe": "quick", "epochs": 1, "min_lineups": 0}


def store(name, matches):
    write_snapshot(name, matches, RANKED_ALL_PICK, {})


def test_few_matches_build_on_a_model_of_any_architecture_and_keep_its_heroes(tmp_path):
    store("old", MATCHES[:6000])
    store("few", few := MATCHES[6500:6540])
    old = api.train(arch="linear", snapshot="old", epochs=8, batch_size=256)
    old.model.save(exported := tmp_path / "exported.safetensors")
    run = api.train(snapshot="few", history=exported, **QUICK)

    card, name = run.model.card, old.id[:8]
    assert [ancestor.snapshot_hash for ancestor in card.lineage] == [old.tags["snapshot_hash"], card.own.snapshot_hash]
    assert run.metrics[f"history/{name}/strength"] == card.retention[name]["strength"] > 0.8
    absent = np.setdiff1d(np.flatnonzero(old.model.hero_games), few.heroes)
    first_picks, any_rank = np.pad(absent[:, None], ((0, 0), (0, 9))), np.full(len(absent), ANY_RANK)
    scores = [each.model.score(first_picks, any_rank) for each in (old, run)]
    assert len(absent) > 5 and np.corrcoef(scores)[0, 1] > 0.7
    assert run.model.patch_counts.bracket_games.sum() == card.matches + old.model.card.matches
    with pytest.raises(UserError, match="may have trained on the trainval matches"):
        api.evaluate(run, "old", split="trainval")

    resumed = api.train(arch="linear", snapshot="few", init_from=old, epochs=1)
    assert resumed.model.hero_games[absent].all()

    with pytest.raises(UserError, match="may have seen the training matches of 'old'"):
        api.train(snapshot="old", history=old, **QUICK)
    with pytest.raises(UserError, match="would count twice"):
        cell_of("recipe=quick", "snapshot=few", f"history=[{name}, {exported}]")
    with pytest.raises(UserError, match="needs a teacher"):
        cell_of("snapshot=few", f"history={name}")
    keys = [cell_of("recipe=quick", "snapshot=few", f"history={word}").key for word in (name, f"[{exported}]", "null")]
    assert keys[0] == keys[1] != keys[2]


def test_a_snapshot_across_a_patch_gives_a_model_of_the_newest_and_init_from_is_a_history():
    matches = small_matches(14_000, patches=2, newest_patch=0.5)
    matches = replace(matches, match_id=MATCHES.match_id)
    store("both", matches[:10_000])
    store("later", matches[11_000:])
    both = api.train(snapshot="both", **QUICK)
    assert both.model.card.patches == ["7.41"] and list(both.model.card.retention) == ["patch-7.40"]
    assert both.model.patch_counts.bracket_games.sum() == 1000
    assert list(api.train(snapshot="later", init_from=both, **QUICK).model.card.retention) == [both.id[:8]]
    assert not cell_of("recipe=quick", "snapshot=both", f"init_from={both.id}").histories, "it saw those matches"


def test_made_up_lineups_are_legal_and_show_every_known_hero():
    few, known = MATCHES[:30], np.isin(np.arange(201), MATCHES.heroes)
    lineups = with_made_up_lineups(few, known, 8000, np.zeros((201, 201)))
    assert len(lineups) == 8000 and np.array_equal(lineups.heroes[:30], few.heroes)
    assert np.diff(np.sort(lineups.heroes)).all() and (np.diff(lineups.heroes.reshape(-1, 5)) > 0).all()
    assert np.array_equal(np.bincount(lineups.heroes.ravel(), minlength=201) > 20, known)
    assert with_made_up_lineups(MATCHES, known, 8000, np.zeros((201, 201))) is MATCHES


def test_with_a_history_made_up_teams_follow_its_pick_rates_and_partners():
    together = count_pairs(MATCHES, 201).teammate_games.astype(np.float32)
    rivals = np.argsort(together.sum(1))[-2:]
    together[np.ix_(rivals, rivals)] = 0
    counts = count_pairs(with_made_up_lineups(MATCHES[:30], together.any(1), 8000, together), 201)
    assert np.corrcoef(counts.hero_games, together.sum(1))[0, 1] > 0.95
    assert counts.teammate_games[*rivals] < 0.2 * counts.enemy_games[*rivals]
