"""Collects 200,000 made-up matches from a local stand-in for OpenDota, through every fault and 20 SIGKILLs.

python benchmarks/collector_drill.py [explorer|listing]
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from collector_kills import drill
from opendota_server import EXPLORER_FAULTS

if __name__ == "__main__":
    route = (*sys.argv, "explorer")[1]
    with tempfile.TemporaryDirectory() as home:
        result = drill(Path(home), matches=200_000, kills=20, traces=200, route=route)
    for name, value in result.items():
        print(f"{name}: {value}")
    unserved = {name for name, count in result["faults"].items() if not count}
    if unserved - (set(EXPLORER_FAULTS) if route == "listing" else set()):  # a listing runs no query
        raise SystemExit("Some fault was never served.")
    print("The database holds exactly the right matches, each once and with the right values.")
