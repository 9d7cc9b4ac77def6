import sys

import pytest


@pytest.fixture(autouse=True)
def _forget_the_users_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
