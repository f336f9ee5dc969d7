"""An editor for tests: pytest-lsp's client with buffers, talking to the real `evalgap server`."""

import asyncio
import json
import re
import shutil
import subprocess
import sysconfig
from itertools import takewhile
from pathlib import Path

import pytest_lsp
from lsprotocol import types
from pygls.protocol import default_converter
from pygls.uris import to_fs_path

EVALGAP = shutil.which("evalgap", path=sysconfig.get_path("scripts")) or "evalgap"
PATIENCE = 60

TOOLS = '''\
from langchain_core.tools import tool


@tool
def refund(amount: int) -> str:
    """Refund money to the customer."""
    if amount <= 0:
        raise ValueError("amount must be positive")
    if amount > 1000:
        raise PermissionError("needs approval")
    return "refunded"


@tool
def lookup(order: str) -> str:
    """Look up an order."""
    return "shipped"
'''
TESTS = """\
import pytest

from app.tools import refund


def test_refund():
    assert refund.invoke({"amount": 5}) == "refunded"
"""
TEST_OF_ZERO = """

def test_zero():
    with pytest.raises(ValueError, match="positive"):
        refund.invoke({"amount": 0})
"""
PROJECT = {"evalgap.toml": "", "app/__init__.py": "", "app/tools.py": TOOLS, "tests/test_tools.py": TESTS}

_EXAMPLE = Path(__file__).parents[2] / "fixtures/langgraph_support"
EXAMPLE = {
    path.relative_to(_EXAMPLE).as_posix(): path.read_text(encoding="utf-8")
    for path in _EXAMPLE.rglob("*")
    if path.suffix in (".py", ".toml", ".jsonl") and ".evalgap" not in path.parts
}

ZERO = 'raise ValueError("amount must be positive")'
LIMIT = 'raise PermissionError("needs approval")'
GAPS = {ZERO, LIMIT, "lookup"}

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def write_files(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def cli(*arguments, cwd):
    done = subprocess.run([EVALGAP, *map(str, arguments)], cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def scan(root):
    return json.loads(cli("scan", root, "--format", "json", "--no-save", cwd=root))


def _converter():
    # lsprotocol decodes a code action that has a command as a bare command.
    converter = default_converter()
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda raw, _: converter.structure(raw, types.CodeAction)
    )
    return converter


class ScriptedEditor:
    def __init__(self, root):
        self.root = root
        self.buffers, self.versions, self.diagnostics = {}, {}, {}
        self.unsaved = set()
        self.published, self.edits, self.statuses, self.answers, self.watchers = [], [], [], [], []
        self.client = pytest_lsp.LanguageClient(converter_factory=_converter)
        ours = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self._take_diagnostics,
            types.WORKSPACE_APPLY_EDIT: self._apply_edit,
            types.CLIENT_REGISTER_CAPABILITY: lambda params: self.watchers.extend(params.registrations),
            types.WORKSPACE_CODE_LENS_REFRESH: lambda params: None,
            types.WINDOW_SHOW_MESSAGE_REQUEST: lambda params: types.MessageActionItem(self.answers.pop(0)),
            "evalgap/ask": lambda params: self.answers.pop(0),
            "evalgap/status": lambda params: self.statuses.append(params),
        }
        handlers = {method: lambda params, handle=handle: handle(params) for method, handle in ours.items()}
        pytest_lsp.client.register_lsp_features(
            self.client, pytest_lsp.client.DEFAULT_CLIENT_FEATURES | handlers
        )

    async def start(
        self, profile="visual-studio-code", folders=None, extras=("status", "ask"), settle=True, **params
    ):
        capabilities = pytest_lsp.client_capabilities(profile) if profile else types.ClientCapabilities()
        capabilities.experimental = {"evalgap": dict.fromkeys(extras, True)}
        folders = [self.root] if folders is None else folders
        await self.client.start_io(EVALGAP, "server", "--stdio")
        result = await self.client.initialize_session(
            types.InitializeParams(capabilities, workspace_folders=list(map(_folder, folders)), **params)
        )
        self.encoding = result.capabilities.position_encoding
        if settle:
            await self.settle()

    @property
    def process(self):
        return self.client._server

    async def leave(self):
        if self.process.returncode is None:
            await asyncio.wait_for(self.client.shutdown_session(), PATIENCE)
        await self.client.stop()

    async def settle(self, **params):
        """The server answers this only once it has caught up, and does not look at the disk for it."""
        return await asyncio.wait_for(
            self.client.protocol.send_request_async("evalgap/outline", params), PATIENCE
        )

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while not condition():
                await asyncio.sleep(0.02)

    def uri(self, name):
        return (self.root / name).as_uri()

    def text(self, name):
        return (
            self.buffers[name]
            if name in self.buffers
            else (self.root / name).read_bytes().decode("utf-8-sig")
        )

    def type(self, name, text=None, uri=None):
        """Opens the file if need be, and replaces its buffer. Does not wait."""
        uri = uri or self.uri(name)
        if name not in self.buffers:
            self.buffers[name], self.versions[name] = (
                self.text(name) if (self.root / name).exists() else "",
                1,
            )
            item = types.TextDocumentItem(uri, "python", 1, self.buffers[name])
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        if text is not None:
            change = self._change(self.buffers[name], text)
            self.buffers[name] = text
            path = self.root / name
            is_saved = path.exists() and path.read_bytes().rstrip() == text.encode().rstrip()
            self.unsaved = self.unsaved - {name} if is_saved else self.unsaved | {name}
            self.versions[name] += 1
            document = types.VersionedTextDocumentIdentifier(self.versions[name], uri)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def edit(self, name, text=None, uri=None):
        self.type(name, text, uri)
        await self.settle()

    def save(self, name):
        write_files(self.root, {name: self.buffers[name]})
        self.unsaved.discard(name)
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self._document(name)))

    def close(self, name):
        del self.buffers[name]
        self.unsaved.discard(name)
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self._document(name)))

    def report(self, name, kind=types.FileChangeType.Changed):
        """What a file watcher does."""
        event = types.FileEvent(self.uri(name), kind)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def write(self, name, text):
        write_files(self.root, {name: text})
        self.report(name)
        await self.settle()

    async def change_folders(self, added=(), removed=()):
        event = types.WorkspaceFoldersChangeEvent(list(map(_folder, added)), list(map(_folder, removed)))
        self.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))
        await self.settle()

    async def configure(self, **settings):
        params = types.DidChangeConfigurationParams({"evalgap": settings})
        self.client.workspace_did_change_configuration(params)
        await self.settle()

    @property
    def said(self):
        return [message.message for message in self.client.messages]

    def gaps(self, name="app/tools.py"):
        """The file's diagnostics, by the text that each marks."""
        found = self.diagnostics.get(name, ())
        text = self.text(name) if found else ""
        return {text[self._offset(text, d.range.start) : self._offset(text, d.range.end)]: d for d in found}

    def position(self, name, needle):
        return self._end_of(self.text(name).partition(needle)[0])

    async def hover(self, needle, name="app/tools.py"):
        params = types.HoverParams(self._document(name), self.position(name, needle))
        result = await self.client.text_document_hover_async(params)
        return result and result.contents.value

    async def lenses(self, name="app/tools.py"):
        return await self.client.text_document_code_lens_async(types.CodeLensParams(self._document(name)))

    async def actions(self, needle, name="app/tools.py", only=None):
        """The quick fixes at some text, by title."""
        at = self.position(name, needle)
        here = [each for each in self.diagnostics.get(name, ()) if each.range.start.line == at.line]
        params = types.CodeActionParams(
            self._document(name), types.Range(at, at), types.CodeActionContext(here, only)
        )
        return {action.title: action for action in await self.client.text_document_code_action_async(params)}

    async def run(self, command):
        params = types.ExecuteCommandParams(command.command, command.arguments)
        await asyncio.wait_for(self.client.workspace_execute_command_async(params), PATIENCE)
        await self.settle()

    async def fix(self, needle, title):
        await self.run((await self.actions(needle))[title].command)

    def _document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def _name(self, uri):
        return Path(to_fs_path(uri)).relative_to(self.root).as_posix()

    def _end_of(self, text):
        *lines, last = re.split(r"\r\n|\r|\n", text)
        codec, width = _CODECS[self.encoding]
        return types.Position(len(lines), len(last.encode(codec)) // width)

    def _change(self, before, after):
        """Only the stretch that differs, or the whole text if that is all of it."""
        head = _shared(before, after)
        tail = _shared(before[head:][::-1], after[head:][::-1])
        if not head + tail:
            return types.TextDocumentContentChangeWholeDocument(after)
        replaced = types.Range(self._end_of(before[:head]), self._end_of(before[: len(before) - tail]))
        return types.TextDocumentContentChangePartial(replaced, after[head : len(after) - tail])

    def _offset(self, text, position):
        starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))]
        codec, width = _CODECS[self.encoding]
        start = starts[position.line]
        return start + len(text[start:].encode(codec)[: position.character * width].decode(codec))

    def _take_diagnostics(self, params):
        self.published.append(params)
        self.diagnostics[self._name(params.uri)] = params.diagnostics

    def _apply_edit(self, params):
        self.edits.append(params.edit)
        changes = dict(params.edit.changes or {})
        for step in params.edit.document_changes or ():
            if isinstance(step, types.CreateFile):
                Path(to_fs_path(step.uri)).touch()
            else:
                changes[step.text_document.uri] = step.edits
        for uri, edits in changes.items():
            before = text = self.text(self._name(uri))
            for edit in reversed(edits):
                start, end = self._offset(before, edit.range.start), self._offset(before, edit.range.end)
                text = text[:start] + edit.new_text + text[end:]
            # As in real editors, the buffer's change is reported after the reply.
            asyncio.get_running_loop().call_later(0.05, self.type, self._name(uri), text)
        return types.ApplyWorkspaceEditResult(applied=True)


def _shared(first, second):
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _folder(path):
    return types.WorkspaceFolder(path.as_uri(), path.name)
