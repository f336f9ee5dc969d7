"""Decides which calls may be made in set-up: by a module's top level, a fixture or a test's own lines.

These cannot be mocked by a draft. Besides what is harmless anywhere, they may read, build and configure
things, and write in a temporary folder.
"""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from typing import Final

from evalgap.evals.formats.pytest.api import MARK
from evalgap.index.source import names_in
from evalgap.interpreter.stdlib import processes
from evalgap.interpreter.stdlib.files import FILE, PATH
from evalgap.interpreter.values import Text, Unknown, Value, alternatives, hints_of
from evalgap.interpreter.values.entities import Call, Class, External, Instance, Native, is_a, lineage_of
from evalgap.interpreter.visits import RUNS_CODE
from evalgap.suggestions.simulation.library_models import TEMPORARY
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.validation.pure_calls import is_decorator, name_of
from evalgap.suggestions.validation.temporary_files import TEMPORARY_FOLDER

_IMPORTERS: Final = ("import_module", "__import__")
_STANDARD: Final = re.compile(
    r"(argparse|ast|contextlib|contextvars|importlib\.(metadata|resources|util\.find_spec)|locale|mimetypes"
    r"|pkgutil\.extend_path|queue|random|secrets|struct|tempfile|threading\.(local|Condition)|tomllib|unittest|weakref|atexit"
    r"|asyncio\.(Queue|Future|set_event_loop|\w*Policy)|sys\.(path|modules|version|get|set|std)|signal\.signal|ipaddress"
    r"|os\.(path|environ|listdir|scandir|walk|stat|access|chdir|cpu_count|get)|glob|shutil\.which"
    r"|logging\.(?!.*(File|Socket|Datagram|SMTP|HTTP|SysLog)\w*Handler|config))"
)
"""What set-up may use of the standard library, which unlike a client often acts as soon as it is built."""
_BUILDS: Final = re.compile(
    r"[A-Z]\w*$|(get|from|with|set|is|has|to|as|add|include|bind|register|model|assert|init)([_A-Z]|$)"
    r"|(create|make|build)_(\w+_)?(agent|engine|model|client|tool|toolset|graph|app|server|logger)s?$"
    r"|create_(\w+_)?(chain|retriever|extractor)$"
    r"|(client|resource|configure|compile|partial|mount|load_dotenv|sessionmaker|declarative_base|exists|is_?dir"
    r"|is_?file|read|read_text|read_bytes|load|r?glob|resolve|keys|find|iterdir|joinpath|home|cwd|relative_to|mktemp|sleep|fixture|hookimpl)$"
)
STARTS_A_BROWSER: Final = re.compile(r"webdriver\.(.+\.)?(Chrome|Firefox|Edge|Safari|Remote|WebDriver)$")
_SENDS: Final = ("get", "add", "set")
"""As a whole name, these are what a client does."""
_ONLY_CONFIGURE: Final = re.compile(
    r"pytest|_pytest|hypothesis|freezegun|time_machine|respx|responses|requests_mock|moto|dirty_equals"
    r"|inline_snapshot|loguru|structlog|nest_asyncio|dotenv|tenacity|truststore|certifi"
)
_TEST_OBJECTS: Final = re.compile(
    r"(?i)mock|monkeypatch|cap(log|sys|fd)|^(request|config|log|\w*logger|\w*handler)$"
)
_FILE_ACTIONS: Final = re.compile(
    r"write_(text|bytes)|mkdir|makedirs|touch|unlink|remove|rmdir|rmtree|chmod|open"
)


def is_preparation(point: ProgramPoint, callee: Value, call: Call, written: ast.expr) -> bool:
    name = name_of(callee, written)
    if _FILE_ACTIONS.fullmatch(name) and (path := _path_in(point, callee, call, written)) is not None:
        return _is_temporary(path) or (name == "open" and _only_reads(callee, call))
    if _is_a_plug_in(point, callee, call, written):
        return True
    if name in _IMPORTERS:
        wanted = call.get(0, "name")
        return (
            type(wanted) is str
            and not wanted.startswith(".")
            and not point.vm.codebase.resolve(wanted, point.scope.module.file.path)
        )
    if is_decorator(point, written):
        return True
    if type(callee) is Native:
        return _only_declares(point, callee, name)
    if type(callee) is Class:
        return all(_may_be_built(each) for each in lineage_of(callee) if type(each) is External)
    if type(callee) is External:
        return _may_be_built(callee) and not any(key.startswith("file") for key in call.kwargs)
    if not isinstance(written, ast.Attribute):
        return False
    if any(map(_TEST_OBJECTS.search, names_in(written))):
        return True
    return all(_may_be_used(each, name) for each in alternatives(point.value(written.value)))


def _is_a_plug_in(point: ProgramPoint, callee: Value, call: Call, written: ast.expr) -> bool:
    """Whether it imports or calls something that the environment names, which is the user's own choice."""
    if name_of(callee, written) in _IMPORTERS:
        is_open = type(name := call.get(0, "name")) is Unknown or (type(name) is Text and not any(name.parts))
    else:
        is_open = type(callee) is Unknown and callee.lost and isinstance(written, ast.Name)
    callers = (each.definition for each in point.frames() if each.definition)
    return is_open and any(each.words & {"environ", "getenv"} for each in callers)


def _may_be_built(callee: External) -> bool:
    package = callee.name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return bool(_STANDARD.match(callee.name)) or callee.name in ("json.dump", "builtins.object")
    if STARTS_A_BROWSER.search(callee.name):
        return False
    return bool(
        _ONLY_CONFIGURE.fullmatch(package) or (_BUILDS.match(callee.last) and callee.last not in _SENDS)
    )


def _may_be_used(owner: Value, method: str) -> bool:
    if is_a(owner, FILE):
        return True  # Opening it was judged.
    if isinstance(owner, Instance) and type(owner.cls) is External and _STANDARD.match(owner.cls.name):
        return True
    is_client = isinstance(owner, Instance) and not is_a(owner, PATH)
    return bool(_BUILDS.match(method)) and not (method in _SENDS and (is_client or method != "get"))


def _only_declares(point: ProgramPoint, callee: Native, name: str) -> bool:
    """A framework's function that runs something is safe just if what it runs was followed."""
    if callee in processes.LIBRARY.names.values():
        return False
    if name == "__init__":
        bases = lineage_of(getattr(callee.this, "cls", None))
        return all(_may_be_built(each) for each in bases if type(each) is External)
    is_inert = callee.is_harmless or bool(_BUILDS.match(name)) or is_a(callee.this, MARK)
    return is_inert or not RUNS_CODE.search(name) or point.has_entered_code


def _path_in(point: ProgramPoint, callee: Value, call: Call, written: ast.expr) -> Value:
    """The file that a call acts on, if it is the standard library's."""
    if isinstance(written, ast.Attribute) and is_a(owner := point.value(written.value), PATH):
        return owner
    is_standard = type(callee) is External and callee.name.startswith(("os.", "shutil."))
    return call.get(0, "file", default=Unknown()) if is_standard or type(callee) is Native else None


def _is_temporary(path: Value) -> bool:
    path = path.vars.get("path") if is_a(path, PATH) else path
    if type(path) is str:
        return bool(TEMPORARY_FOLDER.match(posixpath.normpath(path)))
    return any(each == TEMPORARY or TEMPORARY_FOLDER.match(each) for each in hints_of([path]))


def _only_reads(callee: Value, call: Call) -> bool:
    if type(callee) is not Native:
        return False
    return call.get(1 if callee.this is None else 0, "mode", default="r") in ("r", "rb", "rt")
