"""Globs and `.gitignore` files.

Folders are walked from the top, so a pattern only has to match a path itself, never what is below it.
pathspec translates the patterns; joining them into one expression is what keeps a large tree quick.
"""

import re
from collections.abc import Iterable
from itertools import groupby

_TRAILING_STARS = re.compile(r"(?:^|(?<=/))\*\*(?=/?$)")
# These two read pathspec's expressions, which spell `*` and `/**` so.
_STAR, _DOUBLE_STAR = re.escape("[^/]*"), re.escape("(?:/.+)?")
_BETWEEN_STARS = re.compile(rf"{_STAR}((?:\[\^/\]|[^/])*?)(?={_STAR})")
_BETWEEN_DOUBLE_STARS = re.compile(rf"{_DOUBLE_STAR}(.*?)(?={_DOUBLE_STAR})")


class Globs:
    """Patterns anchored at one folder."""

    def __init__(self, patterns: Iterable[str]) -> None:
        """Patterns that are not valid match nothing, as in git."""
        patterns = list(patterns)
        try:
            self._regex = _compile(patterns)
        except (ValueError, re.error):
            self._regex = _compile(filter(_is_valid, patterns))

    def match(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        return self._regex.fullmatch(f"./{path}") is not None


def _compile(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(_translate, patterns)), re.DOTALL)


def _translate(pattern: str) -> str:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    # pathspec reduces a bare or trailing `**` to a prefix test. The added segments keep it a whole match.
    regex, _ = GitIgnoreBasicPattern.pattern_to_regex("/./" + _TRAILING_STARS.sub("**/*", pattern))
    return _without_backtracking(str(regex))


def _without_backtracking(regex: str) -> str:
    """What lies between two stars may as well take its first match. Trying every other one takes years."""
    regex = _BETWEEN_STARS.sub(r"(?>[^/]*?\1)", regex)
    return _BETWEEN_DOUBLE_STARS.sub(r"(?>(?:/.+?)??\1(?=/))", regex)


def _is_valid(pattern: str) -> bool:
    try:
        _compile([pattern])
    except (ValueError, re.error):
        return False
    return True


def check_glob(glob: str) -> str:
    """Returns a user's glob as it is, or raises ValueError with the cause."""
    if not _anchor(glob):
        raise ValueError(f"{glob!r} names no file or folder; use ** for everything")
    if glob.startswith("!"):
        raise ValueError(f"{glob!r}: a glob cannot be negated; use include and exclude together")
    if ".." in glob.split("/"):
        raise ValueError(f"{glob!r} leads outside the root")
    if "\\" in glob:
        raise ValueError(f"{glob!r} has a backslash; separate folders with /")
    if not _is_valid(glob):
        raise ValueError(f"{glob!r} is not a valid glob")
    return glob


def _anchor(glob: str) -> str:
    return "/".join(part for part in glob.strip().split("/") if part not in ("", "."))


def excluding(globs: Iterable[str]) -> Globs:
    """`docs/**` matches the folder too, so that it is never entered."""
    return Globs(re.sub(r"/\*\*$", "/", _anchor(glob)) for glob in globs)


def including(globs: Iterable[str]) -> Globs:
    """A plain `src` stands for everything in that folder too."""
    patterns = [_anchor(glob) for glob in globs]
    return Globs(patterns + [f"{glob}/**" for glob in patterns if "*" not in glob.rpartition("/")[2]])


class GitIgnore:
    def __init__(self, folder: str, text: str) -> None:
        self._skip = len(folder) + 1 if folder else 0
        lines = (line.removesuffix("\r") for line in text.split("\n"))
        rules = [line if line.endswith("\\ ") else line.rstrip(" ") for line in lines]
        rules = [rule for rule in reversed(rules) if rule.strip("!/") and not rule.startswith("#")]
        self._runs = []
        for negated, run in groupby(rules, lambda rule: rule.startswith("!")):
            patterns = [rule.removeprefix("!") for rule in run]
            names = Globs(pattern for pattern in patterns if "/" not in pattern[:-1])
            paths = Globs(pattern.removeprefix("/") for pattern in patterns if "/" in pattern[:-1])
            self._runs.append((not negated, names, paths))

    def ignores(self, path: str, name: str) -> bool | None:
        """The verdict of the last rule that matches, if any. A folder's path and name end in a slash."""
        for verdict, names, paths in self._runs:
            if names.match(name) or paths.match(path[self._skip :]):
                return verdict
        return None
