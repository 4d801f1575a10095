import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from small_models import made_up_tables, small_model

from dota_draft.advisor import Advisor
from dota_draft.advisor.page.following import Served
from dota_draft.advisor.page.server import open_site, page_server
from dota_draft.errors import UserError


@pytest.fixture(scope="session")
def advisor():
    """Of a model with no extra tables, as the first release saved them."""
    return Advisor(small_model())


@pytest.fixture(scope="session")
def model_file(advisor, tmp_path_factory):
    advisor.model.save(path := tmp_path_factory.mktemp("model") / "model.safetensors")
    return path


@pytest.fixture(scope="session")
def full_advisor():
    """Of a model with positions, intervals and game lengths."""
    return Advisor(replace(small_model("pairwise"), **made_up_tables()))


@pytest.fixture(scope="session")
def full_model_file(full_advisor, tmp_path_factory):
    full_advisor.model.save(path := tmp_path_factory.mktemp("model") / "model.safetensors")
    return path


@pytest.fixture(scope="session")
def serving():
    """Runs a real server on a free loopback port."""

    @contextmanager
    def serve(advisor, lan=False, port=0, follows=False):
        with open_site(port, lan) as site:
            server = page_server(Served(advisor, follows), site)
            thread = threading.Thread(target=server.run, args=(site.listeners,))
            thread.start()
            try:
                yield site
            finally:
                server.should_exit = True
                thread.join()

    return serve


@pytest.fixture(scope="module")
def address(serving, full_advisor):
    with serving(full_advisor) as site:
        yield site.urls[0].rstrip("/")


@pytest.fixture
def command(dota_draft):
    """Gives the stdout of a command, or the message of one that `fails`."""

    def run(*words, fails=False):
        if not fails:
            return dota_draft(*words)
        with pytest.raises(UserError) as refused:
            dota_draft(*words)
        return str(refused.value)

    return run
