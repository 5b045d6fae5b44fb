import shutil

import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def node():
    if not shutil.which("node"):
        pytest.skip("node is not on PATH")
