"""The fixtures start the servers with the manual's commands. Here they are used as it says."""

import subprocess

import httpx
import psutil
import pytest
from cells import mlflow_runs
from manual import documented, exported

from dota_draft.store.client import open_store

pytestmark = pytest.mark.cluster
SMALL = "snapshot=simulated simulation.matches=1000 epochs=1"


def test_the_mlflow_server_answers_to_its_name_and_listens_nowhere_else(mlflow_server):
    address = exported("MLFLOW_TRACKING_URI")

    def status(**headers):
        search = f"{address}/ajax-api/2.0/mlflow/experiments/search"
        return httpx.post(search, json={"max_results": 1}, headers=headers, trust_env=False).status_code

    assert status() == status(Origin=address) == 200  # a worker, and the server's own page in a browser
    assert status(Host="elsewhere.example") == status(Origin="http://elsewhere.example") == 403
    listening = [each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    assert {ip for ip, port in listening if port == httpx.URL(address).port} == {"127.0.0.2"}


@pytest.mark.parametrize(("verb", "size", "runs"), [("ablate", "seeds=1", 5), ("sweep", "trials=2", 2)])
def test_the_documented_command_trains_on_ray(verb, size, runs, remote, ray_cluster):
    command = f"{documented(f'^dota-draft {verb} .*ray=')} {SMALL} {size} name=documented_{verb}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0 and "on Ray" in done.stderr, done.stderr
    stored = mlflow_runs(open_store(), f"tags.study = 'documented_{verb}' and tags.kind = 'train'")
    assert [run.info.status for run in stored] == ["FINISHED"] * runs
