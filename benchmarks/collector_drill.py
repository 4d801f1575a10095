"""Collects 200,000 made-up matches from a local stand-in for OpenDota, through every fault and 20 SIGKILLs.

python benchmarks/collector_drill.py [explorer|listing]
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "data"))

from kill_drill import drill

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        result = drill(Path(home), matches=200_000, kills=20, traces=200, route=(*sys.argv, "explorer")[1])
    for name, value in result.items():
        print(f"{name}: {value}")
    if not all(result["faults"].values()):
        raise SystemExit("Some fault was never served.")
    print("The database holds exactly the right matches, each once and with the right values.")
