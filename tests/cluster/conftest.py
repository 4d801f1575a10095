"""Servers that the manual's commands start. `make test-cluster` gives them a network namespace with only loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from manual import PASSWORD, documented, exported

HEAD_ADDRESS = "127.0.0.2"  # as in `hosts`. Ray would swap 127.0.0.1 for the machine's outward address
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE=exported("RAY_AUTH_MODE"))  # read when Ray is imported


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


@contextmanager
def running(command, log, **options):
    """Ends with all of its descendants."""
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)
        process.wait()


@pytest.fixture(name="wait_until")
def wait_until_fixture():
    return wait_until


@pytest.fixture(scope="session")
def password():
    return PASSWORD


@pytest.fixture(scope="session")
def servers():
    """The servers' folder, with a path short enough for Ray's sockets."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray listens widely. Run: make test-cluster"
    assert socket.gethostbyname("head") == HEAD_ADDRESS
    with (
        tempfile.TemporaryDirectory(prefix="dd", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield Path(folder)


@pytest.fixture(scope="session")
def postgres(servers):
    binaries = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []  # it refuses to be root
    data = servers / "postgres"
    (servers / "password").write_text(PASSWORD)
    initdb = [binaries / "initdb", data, "--no-sync", "-U", "dota", "-A", "scram-sha-256"]
    subprocess.run([*user, *initdb, "--pwfile", servers / "password"], check=True, capture_output=True)
    (data / "pg_hba.conf").write_text("host all dota samenet scram-sha-256")
    address = ["-h", "head"]
    with running([*user, binaries / "postgres", "-D", data, "-F", "-k", "", *address], servers / "postgres.log"):
        wait_until(lambda: subprocess.run([binaries / "pg_isready", "-q", *address]).returncode == 0)
        for name in ("mlflow", "optuna"):
            create = [binaries / "createdb", *address, "-U", "dota", name]
            subprocess.run(create, check=True, env=os.environ | {"PGPASSWORD": PASSWORD})
        yield


class MlflowServer:
    def __init__(self, folder):
        self.folder, self.address, self.process = folder, exported("MLFLOW_TRACKING_URI"), ExitStack()
        self.uri = self.address.replace("//", f"//dota:{PASSWORD}@")  # the server ignores it, and no log may show it
        self.database = documented("mlflow server").split()[0].removeprefix("MLFLOW_BACKEND_STORE_URI=")

    def start(self):
        settings = {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        command = ["sh", "-c", f"{documented('mlflow server')} --workers 1"]
        environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | settings
        self.process.enter_context(running(command, self.folder / "mlflow.txt", cwd=self.folder, env=environment))
        wait_until(self.answers)

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.address}/health", trust_env=False).is_success
        return False

    def kill(self):
        self.process.close()


@pytest.fixture(scope="session")
def mlflow_server(servers, postgres):
    server = MlflowServer(servers)
    with server.process:
        server.start()
        yield server


@pytest.fixture(scope="session")
def driver_home(servers):
    (servers / "driver").mkdir()
    return servers / "driver"


@pytest.fixture
def remote(home, driver_home, mlflow_server, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(driver_home))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)
    monkeypatch.setenv("DOTA_DRAFT_OPTUNA_STORAGE", exported("DOTA_DRAFT_OPTUNA_STORAGE"))
    return driver_home


@pytest.fixture(scope="session")
def ray_cluster(servers, driver_home):
    """The address of two nodes of one core. Each has its own folder, and sees the driver's as empty."""
    head = [*documented("ray start --head").split(), f"--temp-dir={servers / 'ray'}"]
    other = [*documented("ray start --address").split(), f"--node-ip-address={HEAD_ADDRESS}"]
    hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', driver_home]
    small = ["--block", "--disable-usage-stats", "--num-cpus=1", "--object-store-memory=100000000"]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as nodes:
        making = documented("ray get-auth-token").split()
        subprocess.run(making, env=os.environ | {"HOME": str(servers)}, check=True, capture_output=True)
        patch.setenv("RAY_AUTH_TOKEN_PATH", str(servers / ".ray" / "auth_token"))  # in place of copying it
        for number, start in enumerate([head, other]):
            (folder := servers / f"node{number}").mkdir()
            # Without this file Ray asks cloud metadata services where it is, even with usage statistics off.
            (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
            environment = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "DOTA_", "XDG_"))}
            environment, log = environment | {"HOME": str(folder), "PYTHONUNBUFFERED": "1"}, folder / "ray.log"
            node = nodes.enter_context(running([*hiding, *start, *small], log, cwd=folder, env=environment))
            wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)  # noqa: B023
            assert node.poll() is None, log.read_text()
        yield other[other.index("--address") + 1]
