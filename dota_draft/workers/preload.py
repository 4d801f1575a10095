"""What the server of `warm.py` imports, so that no worker has to."""

import gc
import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
gc.disable()

import dota_draft.training.fit  # noqa: E402
import dota_draft.workers.jobs  # noqa: E402, F401
from dota_draft.tracking.library import import_sql_store  # noqa: E402

import_sql_store()
gc.freeze()  # a worker's collections then leave these pages shared
gc.enable()
