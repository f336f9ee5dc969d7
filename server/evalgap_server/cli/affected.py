"""`evalgap affected`."""

import json
import os
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from evalgap.cache import Cache
from evalgap.changes import Revision
from evalgap.changes.affected import Affected, Selected, affected_evals
from evalgap.files import Disk
from evalgap.model import OnRequest
from evalgap.workspace import Workspace
from evalgap_server.cli.console import complain, emit, progress, write_output
from evalgap_server.cli.opening import locate
from evalgap_server.project import relative_to
from evalgap_server.wording import count

NO_EVALS = Path(__file__).parents[1] / "placeholder" / "no_evals_affected.py"
_REASONS_SHOWN = 10
_SPECIAL_TO_SHELL = re.compile(r"[\s*?\\]")


def affected(options: Namespace) -> None:
    root, paths = locate(options)
    revision, workspace = Revision(root, options.baseline), Workspace(Disk(root), cache=Cache.for_root(root))
    with progress(not options.no_progress) as show:
        workspace.work_out(progress=show)
    workspace.store()
    output = options.output and relative_to(root, options.output)
    found = affected_evals(workspace, revision, output).within(paths if options.paths else [])
    arguments = _arguments(root, found.tests) or _for_no_evals(root, workspace)
    if options.output:
        write_output(options.output, b"".join(os.fsencode(f"{each}\n") for each in arguments))
    if options.json:
        emit(json.dumps(_as_json(found, revision, arguments), indent=2))
        return
    if not options.output:
        emit(*dict.fromkeys(map(_as_one_word, arguments)))
    complain("\n".join(_explanation(found, options.baseline)))


def _arguments(root: Path, tests: Iterable[Selected]) -> list[str]:
    """From the current folder, as pytest takes them whatever its rootdir."""
    found = []
    for test in tests:
        path = _from_here(root / test.path)
        # pytest takes a bracket for the start of parameters, so it has to find such a file by itself.
        folder = path.partition("[")[0].rpartition("/")[0] or "."
        found.append(folder if "[" in path else path + test.node_id.removeprefix(test.path))
    return list(dict.fromkeys(found))


def _from_here(path: Path) -> str:
    try:
        relative = Path(os.path.relpath(path)).as_posix()
    except ValueError:  # Another drive.
        return path.as_posix()
    return f"./{relative}" if relative.startswith(("-", "@")) else relative


def _for_no_evals(root: Path, workspace: Workspace) -> list[str]:
    """With the file that defines the project's own options, which pytest would otherwise reject."""
    codebase = workspace.codebase
    conftests = (path for path in codebase.paths if Path(path).name == "conftest.py")
    found = [
        _from_here(root / path) for path in conftests if "def pytest_addoption" in codebase.file(path).text
    ]
    nearest = sorted(found, key=lambda path: (path.count("../"), len(path)))[:1]
    return [*(path for path in nearest if "[" not in path), NO_EVALS.as_posix()]


def _as_one_word(argument: str) -> str:
    """A shell splits `$(...)` at spaces and keeps quotes, but it does expand a pattern for the file."""
    path = argument.partition("::")[0]
    return _SPECIAL_TO_SHELL.sub("?", path) if _SPECIAL_TO_SHELL.search(path) else argument


def _as_json(found: Affected, revision: Revision, arguments: list[str]) -> dict[str, object]:
    return {
        "baseline": revision.commit,
        "everything": found.everything,
        "tests": [{"id": each.node_id, **asdict(each)} for each in found.tests],
        "datasets": [asdict(each) for each in found.others],
        "pytest_arguments": arguments,
        "agent_tests": found.test_total,
        "other_tests": found.unrelated_total,
    }


def _explanation(found: Affected, baseline: str) -> Iterable[str]:
    total = count(found.test_total, "test")
    yield f"The changes since {baseline} could alter {found.test_count} of {total} of agent code."
    reasons = Counter[str]()
    for each in found.tests:
        reasons[each.reason] += each.cases
    lines = [f"  all: {each}" for each in found.everything]
    yield from _shortened(lines or [f"  {tests}: {reason}" for reason, tests in reasons.most_common()])
    if found.others:
        yield "These are affected too, and are not pytest's to run:"
        yield from _shortened([f"  {each.path} ({each.format}): {each.reason}" for each in found.others])
    if waiting := sum(each.on_request in (OnRequest.MARKER, OnRequest.CONDITION) for each in found.tests):
        yield f"Without their marker, flag or key, pytest leaves out {waiting} of the tests."
    if not found.tests:
        yield "The output names no test, so that pytest runs none instead of all."
    if found.unrelated_total:
        yield f"Tests of other code ({found.unrelated_total} here) are never listed. Run them as usual."


def _shortened(lines: list[str]) -> list[str]:
    rest = len(lines) - _REASONS_SHOWN
    return [*lines[:_REASONS_SHOWN], f"  and {rest} more, which --json lists"] if rest > 1 else lines
