import sys
from pathlib import Path

import pytest
from mock_hub import MockHub, checkpoint
from user import User, write_files

sys.path += [
    str(Path(__file__).resolve().parents[1] / name) for name in ("parity", "library", "gguf")
]


@pytest.fixture
def files():
    return checkpoint()


@pytest.fixture
def hub(files):
    served = MockHub()
    served.publish(files)
    yield served
    served.close()


@pytest.fixture
def user(tmp_path, hub):
    (tmp_path / "home").mkdir()
    return User(tmp_path / "home", hub.endpoint)


@pytest.fixture
def folder(user, files):
    """The same checkpoint on the disk."""
    return write_files(user.home / "Local-0.1B", files)
