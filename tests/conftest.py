import os
from contextlib import suppress

import pytest


@pytest.fixture
def symlink():
    """Makes a symbolic link, or skips the test: on Windows that takes a privilege."""

    def symlink(link, target):
        with suppress(OSError if os.name == "nt" else ()):
            link.symlink_to(target)
        if not link.is_symlink():
            pytest.skip("cannot make symbolic links")

    return symlink


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test meets the user's cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("EVALGAP_CACHE_DIR", str(folder))
    monkeypatch.setenv("EVALGAP_NO_CACHE", "")
    return folder
