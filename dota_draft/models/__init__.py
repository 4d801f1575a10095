"""Networks with one signature, and the saved-model format."""

from pathlib import Path

STARTER = "starter"  # the run id of the model that ships, and the name to ask for it by
STARTER_FILE = Path(__file__).with_name("starter.safetensors")  # `make starter` builds it
