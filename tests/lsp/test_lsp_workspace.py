"""The disk, the config, folders, URIs and the server's own life."""

import asyncio
import os
import shutil
import subprocess
import sys
from concurrent.futures import Future

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from scripted_editor import GAPS, LIMIT, PATIENCE, PROJECT, TEST_OF_ZERO, TESTS, TOOLS, git, write_files

from evalgap_server.lsp.watchdog import SECONDS

pytestmark = pytest.mark.asyncio
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and process probes")


async def test_files_and_folders_that_change_on_disk_are_followed(editor):
    assert [each.method for each in editor.watchers] == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]
    await editor.write("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}

    (editor.root / "app").rename(editor.root / "lib")
    editor.report("app", types.FileChangeType.Deleted)
    editor.report("lib", types.FileChangeType.Created)
    await editor.settle()
    assert not editor.diagnostics["app/tools.py"]
    assert "lookup" in editor.gaps("lib/tools.py")


async def test_without_a_watcher_opening_saving_and_rescanning_look_at_the_disk(start):
    editor = await start(profile="neovim")
    write_files(editor.root, {"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    await editor.edit("app/tools.py")
    assert set(editor.gaps()) == {LIMIT, "lookup"}

    write_files(editor.root, {"tests/test_tools.py": TESTS})
    editor.save("app/tools.py")
    await editor.settle()
    assert set(editor.gaps()) == GAPS

    shutil.rmtree(editor.root / "tests")
    await editor.run(types.Command("", command="evalgap.rescan"))
    assert set(editor.gaps()) == {"refund", "lookup"}


async def test_what_git_does_shows_without_a_word_from_the_editor(editor):
    async def shows(gaps, *arguments):
        git(editor.root, *arguments)
        await editor.until(lambda: set(editor.gaps()) == gaps)

    git(editor.root, "init")
    git(editor.root, "add", ".")
    git(editor.root, "commit", "-m", "first")
    write_files(editor.root, {"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    await shows({LIMIT, "lookup"}, "commit", "-am", "second")
    await shows(GAPS, "checkout", "HEAD~")
    write_files(editor.root, {"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    git(editor.root, "stash")
    await asyncio.sleep(SECONDS * 1.2)  # So that the stash itself has been seen.
    await shows({LIMIT, "lookup"}, "stash", "pop")


async def test_without_a_watcher_any_change_on_disk_shows_by_itself(start):
    editor = await start(profile=None)
    write_files(editor.root, {"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    await editor.until(lambda: set(editor.gaps()) == {LIMIT, "lookup"})


async def test_an_unedited_tab_gives_way_to_the_disk(editor):
    await editor.edit("app/tools.py")
    await editor.edit("tests/test_tools.py")
    await editor.write("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}

    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)  # The editor reloads it.
    shutil.rmtree(editor.root / "tests")
    editor.report("tests", types.FileChangeType.Deleted)
    await editor.settle()
    assert set(editor.gaps()) == {"refund", "lookup"}

    (editor.root / "app/tools.py").rename(editor.root / "app/shop.py")
    await editor.run(types.Command("", command="evalgap.rescan"))
    assert (set(editor.gaps()), set(editor.gaps("app/shop.py"))) == (set(), {"refund", "lookup"})


@pytest.mark.parametrize(("is_saved", "gaps"), [(False, {LIMIT, "lookup"}), (True, {"refund", "lookup"})])
async def test_only_unsaved_text_outlives_its_file(editor, is_saved, gaps):
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    if is_saved:
        editor.save("tests/test_tools.py")
    (editor.root / "tests/test_tools.py").unlink()
    editor.report("tests/test_tools.py", types.FileChangeType.Deleted)
    await editor.settle()
    assert set(editor.gaps()) == gaps


async def test_a_request_with_invalid_params_gets_an_error(editor):
    protocol = editor.client.protocol  # Its own ways to send refuse such params.
    for params in ({}, {"textDocument": 3, "position": "here"}, [], None):
        protocol._request_futures["bad"] = answer = Future()
        protocol._send_data({"jsonrpc": "2.0", "id": "bad", "method": "textDocument/hover", "params": params})
        with pytest.raises(JsonRpcInvalidParams, match="textDocument/hover"):
            await asyncio.wait_for(asyncio.wrap_future(answer), PATIENCE)
    assert "lookup" in await editor.hover("lookup")


async def test_an_ignored_test_counts_once_git_tracks_it(editor):
    git(editor.root, "init")
    await editor.write("tests/test_more.py", TESTS + TEST_OF_ZERO)
    await editor.write(".gitignore", "test_more.py")
    assert set(editor.gaps()) == GAPS
    git(editor.root, "add", "--force", "tests/test_more.py")
    await editor.until(lambda: set(editor.gaps()) == {LIMIT, "lookup"})


async def test_a_bad_config_is_shown_once_and_recovered_from(editor):
    await editor.write("evalgap.toml", "exclude = 3\n")
    await editor.edit("app/tools.py", "\n" + TOOLS)
    [message] = editor.said
    assert "evalgap.toml" in message and "exclude" in message
    assert editor.statuses[-1].errors
    assert set(editor.gaps()) == GAPS

    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    await editor.write("evalgap.toml", "")
    assert set(editor.gaps()) == {LIMIT, "lookup"}
    assert not editor.statuses[-1].errors

    await editor.write("evalgap.toml", 'exclude = ["app/**"]\n')
    assert not editor.gaps()


async def test_a_config_that_is_bad_from_the_start(start):
    editor = await start(PROJECT | {"evalgap.toml": "include = ["})
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert len(editor.said) == 1 and "evalgap.toml" in editor.said[0]
    assert await editor.hover("lookup") is None
    await editor.write("evalgap.toml", "")
    assert set(editor.gaps()) == {LIMIT, "lookup"}


async def test_folders_come_and_go(start, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_files(first, PROJECT)
    write_files(second, PROJECT | {"tests/test_tools.py": TESTS + TEST_OF_ZERO})
    editor = await start({}, root=tmp_path, folders=[first])
    await editor.change_folders(added=[second])
    assert set(editor.gaps("first/app/tools.py")) == GAPS
    assert set(editor.gaps("second/app/tools.py")) == {LIMIT, "lookup"}
    await editor.change_folders(removed=[first])
    assert not editor.gaps("first/app/tools.py")
    assert editor.statuses[-1].gaps == 2


async def test_a_folder_below_the_root_only_filters(start, tmp_path):
    editor = await start(PROJECT | {"other/tools.py": TOOLS}, root=tmp_path, folders=[tmp_path / "app"])
    assert set(editor.gaps()) == GAPS
    assert not editor.gaps("other/tools.py")
    await editor.edit("other/tools.py")
    assert "lookup" in editor.gaps("other/tools.py")


async def test_a_new_config_makes_a_new_root(start, tmp_path):
    editor = await start(root=tmp_path, folders=[tmp_path / "app"])
    await editor.write("app/evalgap.toml", "")
    assert set(editor.gaps()) == {"refund", "lookup"}


async def test_a_nested_root_speaks_for_its_own_files(start, tmp_path):
    files = PROJECT | {f"inner/{name}": text for name, text in PROJECT.items()}
    files["inner/evalgap.toml"] = 'exclude = ["tests/**"]'
    editor = await start(files, root=tmp_path, folders=[tmp_path, tmp_path / "inner"])
    assert len(editor.diagnostics["inner/app/tools.py"]) == 2
    assert set(editor.gaps("inner/app/tools.py")) == {"refund", "lookup"}


async def test_a_file_opened_without_any_folder_finds_its_project(start):
    editor = await start(folders=[])
    await editor.edit("app/tools.py")
    assert set(editor.gaps()) == GAPS
    editor.close("app/tools.py")
    await editor.settle()
    assert not editor.gaps()


async def test_odd_paths_and_another_spelling_of_a_uri(start, tmp_path):
    editor = await start(root=tmp_path / "prójekt 😋 #1 100%25")
    assert set(editor.gaps()) == GAPS
    spelling = editor.uri("app/tools.py").replace("tools", "%74ools").replace("%C3%B3", "ó")
    await editor.edit("app/tools.py", "\n" + TOOLS, uri=spelling)
    assert editor.published[-1].uri == spelling
    assert set(editor.gaps()) == GAPS
    assert "lookup" in await editor.hover("lookup")


@posix_only
async def test_a_folder_opened_through_a_link_keeps_the_editors_spelling(start, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    editor = await start(root=tmp_path / "link")
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}


async def test_buffers_that_are_no_file_of_the_project_are_left_alone(editor):
    cell = editor.uri("app/tools.py").replace("file:", "vscode-notebook-cell:") + "#W0sZmlsZQ%3D%3D"
    old = editor.uri("app/tools.py").replace("file:", "git:") + "?HEAD"
    editor.published.clear()
    for uri in (
        "untitled:Untitled-1",
        cell,
        old,
        "file:///c%3A/Users/me/tools.py",
        "file://",
        "file:///a%00b",
    ):
        document, start = types.TextDocumentIdentifier(uri), types.Position(4, 5)
        await editor.edit(f"{len(editor.buffers)}", "\n" + TOOLS, uri=uri)
        assert await editor.client.text_document_hover_async(types.HoverParams(document, start)) is None
        assert not await editor.client.text_document_code_lens_async(types.CodeLensParams(document))
        editor.client.text_document_did_close(types.DidCloseTextDocumentParams(document))
    await editor.settle()
    assert (editor.published, editor.said) == ([], [])

    await editor.edit("notes.ipynb", '{"cells": [], "nbformat": 4}')
    assert set(editor.gaps()) == GAPS and not editor.gaps("notes.ipynb")


MANY_TOOLS = PROJECT | {f"app/tools_{number}.py": TOOLS * 5 for number in range(600)}


async def test_the_first_scan_shows_progress_and_blocks_no_request(start):
    editor = await start(MANY_TOOLS, settle=False)
    await editor.until(lambda: editor.statuses and editor.statuses[-1].scanning)
    assert await editor.hover("lookup") is None
    assert not await editor.lenses()
    await editor.settle()
    assert set(editor.gaps()) == GAPS

    [reports] = editor.client.progress_reports.values()
    await editor.until(lambda: isinstance(reports[-1], types.WorkDoneProgressEnd))
    assert isinstance(reports[0], types.WorkDoneProgressBegin)


async def test_the_server_stops_mid_scan_when_its_input_closes(start):
    editor = await start(MANY_TOOLS, settle=False)
    await editor.until(lambda: editor.statuses and editor.statuses[-1].scanning)
    editor.client.protocol.writer = None
    editor.process.stdin.close()
    assert await asyncio.wait_for(editor.process.wait(), PATIENCE) == 0
    assert not editor.published


@posix_only
async def test_the_server_stops_when_the_editors_process_does(start):
    with subprocess.Popen(
        [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
    ) as owner:
        editor = await start(process_id=owner.pid)
    assert await asyncio.wait_for(editor.process.wait(), PATIENCE) == 1
