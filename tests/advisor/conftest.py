import threading

import pytest
from small_models import small_model

from dota_draft.advisor import Advisor
from dota_draft.advisor.server import listen, page_server
from dota_draft.cli import main


@pytest.fixture(scope="session")
def advisor():
    return Advisor(small_model())


@pytest.fixture(scope="session")
def model_file(advisor, tmp_path_factory):
    advisor.model.save(path := tmp_path_factory.mktemp("model") / "model.safetensors")
    return path


@pytest.fixture(scope="module")
def address(advisor):
    """Of a real server on a free loopback port."""
    with listen(0) as listener:
        server = page_server(advisor, listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield "http://{}:{}".format(*listener.getsockname())
        server.should_exit = True
        thread.join()


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `dota-draft` in this process. Gives its stdout, or its message if it fails."""

    def run(*arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["dota-draft", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        assert bool(ended.value.code) == fails, ended.value.code
        return ended.value.code if fails else capsys.readouterr().out

    return run
