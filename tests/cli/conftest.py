import pytest
from sample_repo import FILES, Repo


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A small shop with one tested tool, one untested tool and an agent. It is the current folder."""
    for name in ("FORCE_COLOR", "GIT_DIR", "GIT_INDEX_FILE", "PYTHONSAFEPATH"):
        monkeypatch.setenv(name, "")  # So that it is restored, whatever the command sets.
        monkeypatch.delenv(name)
    repo = Repo(tmp_path.resolve() / "shop")
    repo.write(FILES)
    monkeypatch.chdir(repo.root)
    return repo
