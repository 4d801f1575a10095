"""How the fixtures beside this file were made. It runs against a release, not today's code:

    git worktree add ../released 43474d5
    PYTHONPATH=../released:../released/tests/data OMP_NUM_THREADS=1 python tests/release/make_fixtures.py 0.1.0

    git -C ../released checkout cc05f42
    PYTHONPATH=../released:../released/tests/support OMP_NUM_THREADS=1 python tests/release/make_fixtures.py 0.2.0

Every match is made up. The archives leave out pictures, which nothing reads back. Each holds `answers.json`, which is
what that release answered.
"""

import contextlib
import getpass
import io
import json
import os
import shutil
import socket
import sys
import tarfile
import time
from dataclasses import replace
from pathlib import Path

HOME = Path("/srv/dota-home")  # MLflow stores this path, and the test unpacks somewhere else
ARCHITECTURES = ("linear", "set", "transformer", "pairwise", "hybrid")
MASKS = ("complete", "uniform", "trace", "alternating", "scored")
BRIEF = ["snapshot=collected", "epochs=2", "batch_size=256", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]
NARROW = {"set": ["arch.width=16"], "transformer": ["arch.width=16"]}
BOARDS = 'radiant_team,dire_team,avg_rank_tier\n"1,2,3,4,5","6,7,8,9,10",45\n14,"36,40",\n"22,31","",71\n'
STUDIES = {
    "experiments/masks.yaml": "seeds: 2\nsettings: {arch: linear}\ngrid: {mask: [complete, uniform]}\n",
    "experiments/rates.yaml": "settings: {arch: linear}\nspace: {lr: {low: 0.001, high: 0.1}}\n",
}
OWN_CODE = {
    "own_networks.py": """\
from torch import nn

from dota_draft.models.transformer import SlotTransformer


class TeamSums(nn.Module):
    def __init__(self, heroes, width):
        super().__init__()
        self.hero = nn.Embedding(heroes, width, padding_idx=0)
        self.head = nn.Linear(2 * width, 1)

    def forward(self, boards, bracket):
        return self.head(self.hero(boards).unflatten(1, (2, 5)).sum(2).flatten(1)).squeeze(1)


class Halved(SlotTransformer):
    def forward(self, boards, bracket):
        return super().forward(boards, bracket) / 2
""",
    "own_measures.py": """\
def miss(scorer, matches, state="5v5"):
    return abs(matches.chances(scorer, state) - matches.radiant_win)
""",
    "conf/arch/team_sums.yaml": "_target_: own_networks.TeamSums\nwidth: 4\n",
    "conf/arch/halved.yaml": "_target_: own_networks.Halved\nwidth: 8\n",
    "experiments/own.yaml": "seeds: 2\ngrid: {arch: [team_sums, halved]}\nmeasures: [scored, own_measures.miss]\n",
}


def command(*words):
    from dota_draft import cli

    sys.argv[1:] = words
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as output:
        try:
            cli.main()
        except SystemExit as ended:
            assert not ended.code, ended.code
    return output.buffer.getvalue().decode()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def finished_runs():
    """Those that have a model, which imported runs do not."""
    from dota_draft.tracking.store import open_store

    runs = open_store().search("tags.kind = 'train' and attributes.status = 'FINISHED'")
    return [run for run in runs if Path(f"mlruns/models/{run.info.run_id}.safetensors").exists()]


def fill_home():
    from opendota_server import START, Server, make_world

    with Server(make_world(3000, hours=48), START + 47 * 3600, time.time, 10**9, 10**9) as server:
        command("collect", "--base-url", server.url, "--matches", "1200", "--traces", "30")
    command("snapshot", "--name", "collected")
    for arch in ARCHITECTURES:
        command("train", f"arch={arch}", *NARROW.get(arch, []), *BRIEF)
    command("train", "recipe=best", "refit=true", *BRIEF)
    command("train", "arch=linear", "epochs=2", "snapshot=simulated", "simulation.matches=1000")
    write(STUDIES | {"boards.csv": BOARDS})
    command("ablate", "masks", *BRIEF)
    command("sweep", "rates", "trials=3", *BRIEF)
    command("pool", "axe", "lina")


def pin_the_set_encoder():
    command("pin", next(run.info.run_id for run in finished_runs() if run.data.params["arch"] == "set"))


def write_later_days():
    """`day-1.parquet` to `day-3.parquet`, each a week after the one before. The test updates with the last."""
    import numpy as np
    from opendota_server import START, world_of

    from dota_draft.data.simulator import Simulation, simulate

    index = np.arange(1800)
    week = 7 * 86_400
    world = world_of(replace(simulate(Simulation(1800)), start_time=START + (1 + index // 600) * week + index))
    for day, matches in enumerate(world.iter_slices(600), 1):
        matches.write_parquet(f"day-{day}.parquet")


def use_what_came_with_0_2_0():
    """Returns its answers to those features."""
    from dota_draft import api

    write(OWN_CODE)
    write_later_days()
    command("ablate", "own", *BRIEF)
    command("ingest", "day-1.parquet", "--name", "later")
    earlier = api.train("recipe=best", *BRIEF)
    with_history = api.train("recipe=best", *BRIEF[1:], snapshot="later", history=earlier, min_lineups=0)
    elsewhere = api.train("arch=linear", *BRIEF, eval_snapshot="later")
    command("pin", with_history.id)
    update = api.update("day-2.parquet", epochs=1, min_lineups=0)
    assert update.switched
    command("export", "own")
    command("export", "rates")
    command("import", "own.study.json.gz", "--name", "received")

    evaluations = []
    for run_id, snapshot in [(with_history.id, None), (elsewhere.id, "later")]:
        measures = api.evaluate(run_id, snapshot, measures=["scored", "auc", "own_measures.miss"]).measures
        evaluations.append([run_id, snapshot, dict(measures.select("measure", "value").rows())])
    return {
        "evaluations": evaluations,
        "with_history": with_history.id,
        "own_effects": effects_of("own"),
        "metrics": {run.info.run_id: log_losses(run.data.metrics) for run in finished_runs()},
    }


def effects_of(study):
    from dota_draft.studies.loading import load_study

    return load_study(study).effects.select("contrast", "measure", "value", "low", "high").rows()


def what_it_answered():
    from dota_draft.studies.loading import load_study

    predictions = {}
    for run in finished_runs():
        rows = command("predict", "boards.csv", "--model", run.info.run_id).splitlines()[1:]
        predictions[run.info.run_id] = [float(row.rpartition(",")[2]) for row in rows]
    advice = json.loads(command("advise", "--enemy", "necro", "--json"))
    return {
        "predictions": predictions,
        "snapshots": {row["name"]: row["hash"] for row in json.loads(command("snapshots", "--json"))},
        "pinned": advice["model"]["run_id"],
        "ranking": advice["ranking"],
        "effects": effects_of("masks"),
        "trials": load_study("rates").trials.select("number", "lr", "value").rows(),
    }


def log_losses(metrics):
    return {name: value for name, value in metrics.items() if name.endswith(("log_loss/5v5", "log_loss/scored"))}


def recorded_losses():
    from dota_draft.compose import compose
    from dota_draft.tracking.arm import prepare, train_arm

    losses = {}
    for arch in ARCHITECTURES:
        for mask in MASKS:
            words = [f"arch={arch}", f"mask={mask}", *NARROW.get(arch, []), "precision=float32", "lr=0.01"]
            metrics = train_arm(prepare(compose([*words, *BRIEF])), reuse=True).metrics
            losses[" ".join(words)] = {name: metrics[f"val/log_loss/{name}"] for name in ("1v1", "3v2", "5v5")}
    return losses


def without_pictures(member):
    member.uname = member.gname = ""
    return None if member.name.endswith((".png", ".svg", ".pdf", ".html", "__pycache__")) else member


if __name__ == "__main__":
    here, release = Path(__file__).resolve().parent, sys.argv[1]
    socket.gethostname, getpass.getuser = lambda: "elsewhere", lambda: "nobody"
    HOME.mkdir(parents=True)
    os.chdir(HOME)
    fill_home()
    if release == "0.1.0":
        pin_the_set_encoder()
        answers = what_it_answered()
    else:
        answers = use_what_came_with_0_2_0() | what_it_answered()
    Path("answers.json").write_text(json.dumps(answers))
    with tarfile.open(here / f"home-{release}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(HOME, ".", filter=without_pictures)
    if release == "0.1.0":
        (here / "losses-0.1.0.json").write_text(json.dumps(recorded_losses(), indent=1) + "\n")
    shutil.rmtree(HOME)
