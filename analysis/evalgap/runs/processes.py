"""Starts the user's command with the probe in it, under a keeper that leaves no process behind."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Final

from evalgap.behaviors.catalog import Catalog
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import Codebase
from evalgap.model import BehaviorType
from evalgap.runs.logs import Launch, Name
from evalgap.runs.probe.watch import checksum
from evalgap.runs.sites import watched_in
from evalgap.syntax import split_lines

PACKAGE: Final = "_evalgap_probe"
JOB_VARIABLE: Final = "EVALGAP_RERUN"
_HERE: Final = Path(__file__).parent
_STARTUP: Final = f"""\
import os, sys
if sys.version_info >= (3, 10):
    job = os.environ.pop("{JOB_VARIABLE}", None)
    try:
        from importlib.machinery import PathFinder
        from importlib.util import module_from_spec
        from {PACKAGE} import watch

        theirs = PathFinder.find_spec(__name__, [each for each in sys.path if each != watch.FOLDER])
        if job:
            from {PACKAGE} import rerun

            rerun.start(job)
        else:
            watch.Probe().observe()
    except BaseException:
        if job:
            # Python would go on without the fence.
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        raise
    if theirs:
        sys.modules[__name__] = module_from_spec(theirs)
        theirs.loader.exec_module(sys.modules[__name__])
"""


def set_up_probe(
    folder: Path,
    codebase: Codebase,
    catalog: Catalog,
    current: Sequence[Name],
    last_word: str,
) -> None:
    """`current` are the tests to leave out."""
    watched = watched_in(catalog)
    handoffs = [each for each in catalog.declared if each.behavior.type is BehaviorType.HANDOFF]
    signs = [sign for each in FRAMEWORKS if handoffs and (sign := each.handoff_sign)]
    shutil.copytree(_HERE / "probe", folder / PACKAGE)
    (folder / "probed-code").mkdir()
    (folder / "sitecustomize.py").write_text(_STARTUP)
    source, with_units = codebase.contents.source, {each.key.path for each in watched}
    files, by_name = {}, defaultdict(list)
    for path in (each for each in codebase.paths if each.endswith(".py")):
        with suppress(OSError, SyntaxError, ValueError):
            file, data = codebase.file(path), source.read(path)
            # The plan's places are in the text that was analysed.
            is_same = split_lines(decode_source(data)) == file.lines
            facts = {"is_test": file.is_test, "has_units": path in with_units}
            files[path] = {"checksum": checksum(data) if is_same else None, **facts}
            by_name[path.rpartition("/")[2]].append(path)
    sites = [site for each in watched.values() for site in each]
    plan = {
        "root": os.path.realpath(source.root),
        "files": files,
        "by_name": by_name,
        "sites": {each.place: list(each.labels) for each in sites},
        "kinds": {each.place: each.kind for each in sites},
        "handoffs": [(each.source, each.target) for each in handoffs],
        "handoff_signs": {each.module: (each.method, each.source, each.target) for each in signs},
        "current": current,
        "last_word": os.path.basename(last_word),
    }
    (folder / "plan.json").write_text(json.dumps(plan))


def with_probe(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    paths = dict.fromkeys([str(folder), *environment.get("PYTHONPATH", "").split(os.pathsep)])
    plugins = [each for each in environment.get("PYTEST_PLUGINS", "").split(",") if PACKAGE not in each]
    ours = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTEST_PLUGINS": ",".join(plugins)}
    outer = ("PYTEST_CURRENT_TEST", "EVALGAP_PROBE_LOG")
    return {name: value for name, value in environment.items() if name not in outer} | ours


@contextmanager
def started(folder: Path, launch: Launch, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", str(_HERE / "keeper.py"), str(folder), *launch.words],
        cwd=launch.folder,
        env=with_probe(folder, launch.environment),
        stdin=subprocess.PIPE,
        # So that it outlives a kill of our whole group.
        start_new_session=True,
        **options,
    )
    try:
        yield keeper
    finally:
        keeper.communicate(b".")
