import re
import shlex
import sys
from pathlib import Path

import polars as pl
import pytest
from cells import mlflow_runs

from dota_draft.store.client import open_store
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.loading import load_study

pytestmark = pytest.mark.usefixtures("few_heroes")
PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SMALL = ["simulation.matches=1000", "epochs=1"]


def test_the_pages_example_runs(home, dota_draft, monkeypatch):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.S | re.M)
    for text in (text for language, text in blocks if language):
        path = home / text.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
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
