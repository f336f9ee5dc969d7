import pytest
from scripted_editor import PROJECT, TEST_OF_ZERO, TESTS, write_files

from evalgap.workspace import Workspace
from evalgap_server.lsp.engine import Engine, PendingChanges


def test_after_an_internal_error_the_next_result_is_right(tmp_path, monkeypatch):
    def update(**buffers):
        snapshot = engine.update(PendingChanges(buffers), progress=lambda *_: None, cancelled=lambda: False)
        return len(snapshot.review.shown)

    def lose_the_changes_and_fail(workspace, **options):
        workspace.contents.take_changes()
        raise KeyError("a bug")

    write_files(tmp_path, PROJECT)
    engine = Engine(tmp_path)
    assert update() == 3
    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(Workspace, "analyse", lose_the_changes_and_fail)
        update(**{"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    assert update() == 2


@pytest.mark.parametrize(("text", "is_kept"), [("saved: 1", True), ("unsaved: 1", False)])
def test_unsaved_text_outside_include_stays_out_of_the_cache(tmp_path, cache_folder, text, is_kept):
    write_files(tmp_path, {**PROJECT, "evalgap.toml": 'include = ["**/*.py"]', "agents.yaml": "saved: 1"})
    engine = Engine(tmp_path)
    engine.update(PendingChanges({"agents.yaml": text}), progress=lambda *_: None, cancelled=lambda: False)
    engine.store()
    assert any(cache_folder.rglob("*.evalgap")) is is_kept
