import pytest

from evalgap.files import Contents, Disk


@pytest.fixture
def write(tmp_path):
    """Writes files, given as a mapping to text or bytes, or as bare names."""

    def write(files):
        for name in files:
            content = files[name] if isinstance(files, dict) else ""
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def project(tmp_path, write):
    def project(files, exclude=()):
        write(files)
        return Contents(Disk(tmp_path), exclude)

    return project
