"""Hydra's own flags and settings work as they do in Hydra, or are refused with the thing to do instead."""

import json
import shlex

import pytest

from dota_draft import api
from dota_draft.errors import UserError

TINY = ["simulation.matches=600", "epochs=1"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-sc install=bash", "dota-draft --install-completion"),
        ("-m +hydra.sweeper.params.seed=0,1", "train -m seed=0,1,2"),
        ("-m hydra/sweeper=optuna", "dota-draft sweep"),
        ("-m --cfg job", "without -m"),
        ("--cfg job --info", "one of them"),
        ("--config-name other", "does not take --config-name"),
        ("--config-dir nowhere", "nowhere is not a folder"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(words, advice, dota_draft, capsys):
    with pytest.raises(UserError, match=advice):
        dota_draft("train", *words.split())
    assert not capsys.readouterr().out  # a shell would evaluate it


def test_config_dir_adds_options_and_the_results_are_printed(dota_draft, home, few_heroes):
    (folder := home / "my options, too" / "arch").mkdir(parents=True)
    (folder / "mine.yaml").write_text("{_target_: dota_draft.models.set_encoder.SetEncoder, width: 6}")
    further = ["--config-dir", folder.parent]
    assert "width: 6" in dota_draft("train", *further, "arch=mine", "--run", "--cfg", "job")
    runs = json.loads(dota_draft("train", "-m", *further, "arch=mine,linear", *TINY, "--json"))
    assert [run["params"]["arch"] for run in runs] == ["mine", "linear"]
    repeat = shlex.split(api.load_run(runs[0]["id"]).record.command)[1:]
    assert runs[0]["id"][:8] in dota_draft(*repeat)
    with pytest.raises(UserError, match="epoch"):
        dota_draft("train", *further, "arch=mine", "epoch=1")
