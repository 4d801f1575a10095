"""The model that ships with the package. `make starter` builds it."""

from pathlib import Path

STARTER = "starter"  # its run id, and the name to ask for it by
STARTER_FILE = Path(__file__).with_name("starter.safetensors")
