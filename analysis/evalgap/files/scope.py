"""The rules that leave a file or folder out."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from evalgap.files.config import Config
from evalgap.files.globs import GitIgnore, check_glob, excluding, including
from evalgap.model import EvalgapError

_NEVER_SOURCE = frozenset(
    [
        *(".git", ".hg", ".svn", ".jj"),
        *(".evalgap", ".agentguard"),
        *(".venv", ".tox", ".nox", ".pixi", ".direnv"),
        *("site-packages", "dist-packages", "node_modules", "__pypackages__", ".eggs"),
        *("__pycache__", ".uv-cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".pytype"),
        *(".hypothesis", ".ipynb_checkpoints", ".langgraph_api", ".next"),
    ]
)
_SELDOM_SOURCE = frozenset(["venv", ".tools", ".cache"])
_BUILD_OUTPUT = ("build", "dist", "htmlcov")
PROJECT_FILES = ("pyproject.toml", "setup.py")
"""What marks the folder of a Python project."""
_MANIFESTS = (*PROJECT_FILES, "setup.cfg", "package.json")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

DEFAULT_EXCLUDES = (*(f"**/{name}/**" for name in sorted(_NEVER_SOURCE | _SELDOM_SOURCE)), "**/*.egg-info/**")
"""For showing to users. Virtualenvs and build output are told by what they hold, besides."""


class Exclusion(StrEnum):
    DEFAULT = "default"
    VIRTUALENV = "virtualenv"
    INSTALLED = "installed"
    BUILD_OUTPUT = "build_output"
    GITIGNORE = "gitignore"
    CONFIG = "config"
    COMMAND_LINE = "command_line"


class FileScope:
    def __init__(self, config: Config, exclude: Sequence[str] = ()) -> None:
        try:
            self.cli_excludes = tuple(map(check_glob, exclude))
        except ValueError as error:
            raise EvalgapError(f"--exclude: {error}") from None
        self.config = config
        self.effective_excludes = tuple(dict.fromkeys((*DEFAULT_EXCLUDES, *config.exclude, *exclude)))
        self._include = including(config.include) if config.include else None
        self._excludes = [
            (excluding(globs), reason)
            for globs, reason in ((config.exclude, Exclusion.CONFIG), (exclude, Exclusion.COMMAND_LINE))
            if globs
        ]

    def includes(self, path: str) -> bool:
        return self._include is None or self._include.match(path)

    def by_name(self, path: str, is_folder: bool) -> Exclusion | None:
        """Why an entry of a folder in scope is left out, whether or not git tracks it."""
        name = path.rpartition("/")[2]
        if is_folder:
            if name in _NEVER_SOURCE or name.endswith(".egg-info"):
                return Exclusion.DEFAULT
            path += "/"
        elif name == ".git":
            return Exclusion.DEFAULT
        for globs, reason in self._excludes:
            if globs.match(path):
                return reason
        return None


def unless_tracked(path: str, is_folder: bool, ignores: Sequence[GitIgnore]) -> Exclusion | None:
    """Why an entry is left out if git does not track it. `ignores` has the nearest file first."""
    name = path.rpartition("/")[2]
    if is_folder:
        if name in _SELDOM_SOURCE:
            return Exclusion.DEFAULT
        path, name = f"{path}/", f"{name}/"
    for ignore in ignores:
        if (ignored := ignore.ignores(path, name)) is not None:
            return Exclusion.GITIGNORE if ignored else None
    return None


def is_virtualenv(names: Collection[str]) -> bool:
    return any(marker in names for marker in _ENVIRONMENT_MARKERS)


def is_build_output(folder: str, names: Collection[str], siblings: Collection[str]) -> bool:
    """Whether a folder below the root looks like it, given the names in it and beside it."""
    parent, _, name = folder.rpartition("/")
    if name not in _BUILD_OUTPUT or "__init__.py" in names:
        return False
    return not parent or any(manifest in siblings for manifest in _MANIFESTS)


def rules_its_folder(name: str) -> bool:
    """Whether a file of this name bears on the scope of the folders beside it."""
    return name == ".gitignore" or name in _MANIFESTS
