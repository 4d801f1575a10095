"""How the two fixtures beside this file were made. It runs against release 0.1.0 (commit 43474d5), not today's code:

    git worktree add ../released 43474d5
    PYTHONPATH=../released:../released/tests/data OMP_NUM_THREADS=1 python tests/release/make_fixtures.py

Every match is made up. `home-0.1.0.tar.xz` leaves out pictures, which nothing reads back.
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
from pathlib import Path

HOME = Path("/srv/dota-home")  # MLflow stores this path, and the test unpacks somewhere else
ARCHITECTURES = ("linear", "set", "transformer", "pairwise", "hybrid")
MASKS = ("complete", "uniform", "trace", "alternating", "scored")
BRIEF = ["snapshot=collected", "epochs=2", "batch_size=256", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]
NARROW = {"set": ["arch.width=16"], "transformer": ["arch.width=16"]}
BOARDS = 'radiant_team,dire_team,avg_rank_tier\n"1,2,3,4,5","6,7,8,9,10",45\n14,"36,40",\n"22,31","",71\n'


def command(*words):
    from dota_draft import cli

    sys.argv[1:] = words
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            cli.main()
        except SystemExit as ended:
            assert not ended.code, ended.code
    return output.getvalue()


def fill_home():
    from opendota_server import START, Server, make_world

    with Server(make_world(3000, hours=48), START + 47 * 3600, time.time, 10**9, 10**9) as server:
        command("collect", "--base-url", server.url, "--matches", "1200", "--traces", "30")
    command("snapshot", "--name", "collected")
    for arch in ARCHITECTURES:
        command("train", f"arch={arch}", *NARROW.get(arch, []), *BRIEF)
    command("train", "recipe=best", "refit=true", *BRIEF)
    command("train", "arch=linear", "epochs=2", "snapshot=simulated", "simulation.matches=1000")
    Path("experiments").mkdir()
    Path("experiments/masks.yaml").write_text("seeds: 2\nsettings: {arch: linear}\ngrid: {mask: [complete, uniform]}\n")
    Path("experiments/rates.yaml").write_text("settings: {arch: linear}\nspace: {lr: {low: 0.001, high: 0.1}}\n")
    command("ablate", "masks", *BRIEF)
    command("sweep", "rates", "trials=3", *BRIEF)
    command("pool", "axe", "lina")


def what_it_answered():
    from dota_draft.studies.loading import load_study
    from dota_draft.tracking.store import open_store

    runs = open_store().search("tags.kind = 'train' and attributes.status = 'FINISHED'")
    command("pin", next(run.info.run_id for run in runs if run.data.params["arch"] == "set"))
    Path("boards.csv").write_text(BOARDS)
    predictions = {}
    for run in runs:
        rows = command("predict", "boards.csv", "--model", run.info.run_id).splitlines()[1:]
        predictions[run.info.run_id] = [float(row.rpartition(",")[2]) for row in rows]
    advice = json.loads(command("advise", "--enemy", "necro", "--json"))
    return {
        "predictions": predictions,
        "snapshots": {row["name"]: row["hash"] for row in json.loads(command("snapshots", "--json"))},
        "pinned": advice["model"]["run_id"],
        "ranking": advice["ranking"],
        "effects": load_study("masks").effects.select("contrast", "measure", "value", "low", "high").rows(),
        "trials": load_study("rates").trials.select("number", "lr", "value").rows(),
    }


def recorded_losses():
    from dota_draft.tracking.arm import prepare, train_arm

    from dota_draft.compose import compose

    losses = {}
    for arch in ARCHITECTURES:
        for mask in MASKS:
            words = [f"arch={arch}", f"mask={mask}", *NARROW.get(arch, []), "precision=float32", "lr=0.01"]
            metrics = train_arm(prepare(compose([*words, *BRIEF])), reuse=True).metrics
            losses[" ".join(words)] = {name: metrics[f"val/log_loss/{name}"] for name in ("1v1", "3v2", "5v5")}
    return losses


def without_pictures(member):
    member.uname = member.gname = ""
    return None if member.name.endswith((".png", ".svg", ".pdf", ".html")) else member


if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    socket.gethostname, getpass.getuser = lambda: "elsewhere", lambda: "nobody"
    HOME.mkdir(parents=True)
    os.chdir(HOME)
    fill_home()
    Path("answers.json").write_text(json.dumps(what_it_answered()))
    with tarfile.open(here / "home-0.1.0.tar.xz", "w:xz", preset=9) as archive:
        archive.add(HOME, ".", filter=without_pictures)
    (here / "losses-0.1.0.json").write_text(json.dumps(recorded_losses(), indent=1) + "\n")
    shutil.rmtree(HOME)
