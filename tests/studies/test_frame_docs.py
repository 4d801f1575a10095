"""The reference gives a frame's docstring, so that must name every column."""

import inspect
import re

import pytest

from dota_draft import api

# A frame that is described "as" another has that one's columns too.
LIKE = {"breakdown": "gains", "breakdown_effects": "effects", "advice_summary": "advice"}
OF_ABLATION = "standings leaderboard scores effects gains curves calibration worth advice"


def named_in(*things):
    return {name for thing in things for name in re.findall(r"`(\w+)`", inspect.getdoc(thing))}


@pytest.mark.parametrize("name", [*OF_ABLATION.split(), *LIKE])
def test_an_ablations_frames_describe_their_columns(demo, name):
    study = api.load_study(demo)
    kind = type(study)
    named = named_in(kind, getattr(kind, name), getattr(kind, LIKE.get(name, name)))
    assert set(getattr(study, name).columns) - named <= set(study.definition.measures)


def test_a_searchs_frames_and_the_listings_describe_their_columns(schedule):
    search = api.load_study(schedule)
    assert set(search.trials.columns) - named_in(type(search).trials) == set(search.definition.space)
    assert set(search.importance.columns) <= named_in(type(search).importance)
    for listing in (api.runs, api.studies):
        assert set(listing().columns) <= named_in(listing)
