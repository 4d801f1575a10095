"""Servers on loopback. `make test-cluster` runs these tests in a network namespace that has nothing else."""

import os
import secrets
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

PASSWORD = "s3cret-of-the-tests"
RAY_HOST = "127.0.0.2"  # loopback too; Ray would swap 127.0.0.1 for the machine's outward address
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_TOKEN=secrets.token_hex(32))  # read when Ray is imported


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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
    with tempfile.TemporaryDirectory(prefix="dd", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def postgres(servers):
    """The start of a database's URL."""
    binaries = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []  # it refuses to be root
    data, port = servers / "postgres", free_port()
    (servers / "password").write_text(PASSWORD)
    initdb = [binaries / "initdb", data, "--no-sync", "-U", "dota", "-A", "scram-sha-256"]
    subprocess.run([*user, *initdb, "--pwfile", servers / "password"], check=True, capture_output=True)
    address = ["-h", "127.0.0.1", "-p", str(port)]
    with running([*user, binaries / "postgres", "-D", data, "-F", "-k", "", *address], servers / "postgres.log"):
        wait_until(lambda: subprocess.run([binaries / "pg_isready", "-q", *address]).returncode == 0)
        for name in ("mlflow", "optuna"):
            create = [binaries / "createdb", *address, "-U", "dota", name]
            subprocess.run(create, check=True, env=os.environ | {"PGPASSWORD": PASSWORD})
        yield f"postgresql+psycopg://dota:{PASSWORD}@127.0.0.1:{port}"


class MlflowServer:
    def __init__(self, folder, database):
        self.folder, self.database, self.port, self.process = folder, database, free_port(), ExitStack()
        self.uri = (
            f"http://dota:{PASSWORD}@127.0.0.1:{self.port}"  # the server ignores the password, and no log may show it
        )

    def start(self):
        settings = {
            "MLFLOW_BACKEND_STORE_URI": self.database,
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", self.port]
        command += ["--workers", 1, "--artifacts-destination", self.folder / "artifacts"]
        environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | settings
        self.process.enter_context(running(command, self.folder / "mlflow.txt", cwd=self.folder, env=environment))
        wait_until(self.answers)

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}/health", trust_env=False).is_success
        return False

    def kill(self):
        self.process.close()


@pytest.fixture(scope="session")
def mlflow_server(servers, postgres):
    server = MlflowServer(servers, f"{postgres}/mlflow")
    with server.process:
        server.start()
        yield server


@pytest.fixture(scope="session")
def driver_home(servers):
    (servers / "driver").mkdir()
    return servers / "driver"


@pytest.fixture(scope="session")
def ray_cluster(servers, driver_home):
    """The address of two nodes of one core. Each has its own folder, and sees the driver's as empty."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray listens widely. Run: make test-cluster"
    address = f"{RAY_HOST}:{(port := free_port())}"
    head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={servers / 'ray'}"]
    hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', driver_home]
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    start += [f"--node-ip-address={RAY_HOST}", "--object-store-memory=100000000"]
    with ExitStack() as nodes:
        for number, role in enumerate([head, [f"--address={address}"]]):
            (folder := servers / f"node{number}").mkdir()
            # Without this file Ray asks cloud metadata services where it is, even with usage statistics off.
            (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
            environment = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "DOTA_", "XDG_"))}
            environment, log = environment | {"HOME": str(folder), "PYTHONUNBUFFERED": "1"}, folder / "ray.log"
            node = nodes.enter_context(running([*hiding, *start, *role], log, cwd=folder, env=environment))
            wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)  # noqa: B023
            assert node.poll() is None, log.read_text()
        yield address
