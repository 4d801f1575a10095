import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster
DRILL = [sys.executable, Path(__file__).parents[2] / "benchmarks" / "kill_drill.py", "--kills", "4"]


@pytest.mark.parametrize("fault", ["signal", "full disk"])
def test_repeating_a_broken_command_gives_the_unbroken_results(fault, tmp_path):
    small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64m none "$0" && exec "$@"', tmp_path]
    command = DRILL if fault == "signal" else [*small_disk, *DRILL, "--disk", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "the results equal the unbroken ones" in done.stdout, done.stdout + done.stderr
