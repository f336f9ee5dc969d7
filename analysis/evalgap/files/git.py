"""Runs git so that nothing of the repository's runs with it: no monitor, hook, filter or fetch."""

import os
import subprocess
from pathlib import Path

from evalgap.model import EvalgapError

_GIT = ("git", "-c", "core.fsmonitor=false")
# A partial clone would otherwise fetch what it lacks, by whatever command its config names.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
# A hook is given these relative to the top of the work tree, and the root may lie below it.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def ask_git(root: Path, *arguments: str) -> tuple[bytes | None, str]:
    """A command's output, or None if it failed, and its complaints."""
    git = start_git(root, *arguments)
    output, errors = git.communicate()
    return None if git.returncode else output, errors.decode(errors="replace").strip()


def start_git(root: Path, *arguments: str) -> "subprocess.Popen[bytes]":
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    pipe = subprocess.PIPE
    try:
        command = [*_GIT, "-C", str(root), *arguments]
        return subprocess.Popen(command, env=environment | _OFFLINE, stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise EvalgapError(f"--baseline needs git, which cannot be run: {error.strerror}.") from None
