"""The client of a LangGraph server, which may run any graph that `langgraph.json` names."""

from __future__ import annotations

import posixpath
import re
from typing import Final

from evalgap.index.source import FunctionKey
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import locate, read_file
from evalgap.interpreter.values import Unknown, Value
from evalgap.interpreter.values.entities import Call

PACKAGE: Final = "langgraph_sdk"
LIBRARY: Final = Library()
_PROJECT: Final = "langgraph.json"
_GRAPH_FILE: Final = re.compile(r'"([^"]+\.py):\w+"')


@LIBRARY.function(f"{PACKAGE}:get_client", f"{PACKAGE}:get_sync_client")
def _client(vm: Machine, call: Call) -> Value:
    """Only a test's: what an application starts on a server runs apart from the eval."""
    project = locate(vm, _PROJECT) if vm.scope and vm.scope.module.file.is_test else None
    settings = read_file(vm, f"/{project}") if project else None
    files = _GRAPH_FILE.findall(settings) if type(settings) is str else []
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(project or ""), each)) for each in files)
    return Unknown(holds=frozenset(FunctionKey(path, "") for path in paths if path in vm.codebase))
