"""A user's own architecture, which kills its process midway through training unless the file `fuse` exists."""

import os
import signal
from pathlib import Path

from dota_draft.models.set_encoder import SetEncoder
from dota_draft.training import fit

fit.CHECKPOINT_SECONDS = 0


class Fragile(SetEncoder):
    def __init__(self, heroes, folder):
        super().__init__(heroes, width=16, dropout=0.1)
        self.fuse, self.steps = Path(folder, "fuse"), 0  # a file that a setting names would count in the key

    def forward(self, boards, bracket):
        self.steps += self.training
        if self.steps == 20 and not self.fuse.exists():
            self.fuse.write_text(os.environ["DOTA_DRAFT_HOME"])
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(boards, bracket)
