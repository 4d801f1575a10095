import os

import pytest


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Each snapshot syncs eight files, which takes longer than the rest of a small ingest."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
