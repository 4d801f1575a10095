"""`python -m dota_draft.train`, which is also `dota-draft train`."""

import sys

from dota_draft.cli.training import train
from dota_draft.terminal import plain_errors

if __name__ == "__main__":
    with plain_errors():
        train(sys.argv[1:])
