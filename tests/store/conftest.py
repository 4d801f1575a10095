import pytest
from released_homes import unpack_home


@pytest.fixture
def released(home):
    """A full home at no cost: every architecture, a refit, a pin, the study `masks` and the search `rates`."""
    return unpack_home("0.1.0", home)
