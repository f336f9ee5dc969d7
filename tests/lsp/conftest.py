import pytest
import pytest_asyncio
from scripted_editor import PROJECT, ScriptedEditor, write_files


def pytest_itemcollected(item):
    if "start" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest_asyncio.fixture
async def start(tmp_path):
    """Writes a project and starts a server on it."""
    editors = []

    async def start(files=PROJECT, root=tmp_path / "project", **options):
        write_files(root, files)
        editors.append(editor := ScriptedEditor(root))
        await editor.start(**options)
        return editor

    yield start
    for editor in editors:
        await editor.leave()
        assert not [
            message for message in editor.said if "Internal error" in message or "in server" in message
        ]


@pytest_asyncio.fixture
async def editor(start):
    return await start()
