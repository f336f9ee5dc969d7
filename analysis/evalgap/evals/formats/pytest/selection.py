"""Whether a plain run of pytest runs a test, by the project's settings and its `collect_ignore` lists."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from evalgap.evals.formats.pytest.collection import Item
from evalgap.evals.formats.pytest.discovery import fits_file, fits_name
from evalgap.evals.formats.pytest.settings import PytestSettings, is_within
from evalgap.model import OnRequest

_NORECURSEDIRS: Final = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_SUITE: Final = re.compile(
    r"(?<![a-z])(eval(uation)?|integration|e2e|end_to_end|live|online|network|slow|llm|bench(mark)?"
    r"|smoke|acceptance|functional|nightly|manual|paid|expensive)s?(?![a-z])"
)
"""What teams call the suites that they keep out of a plain run."""
_TESTS_FOLDER: Final = re.compile(r"(?<![a-z])(tests?|examples?)(?![a-z])[^/]*/")
_RETIRED: Final = re.compile(
    r"(?<![a-z])(old|legacy|archived?|attic|backup|deprecated|disabled|obsolete)(?![a-z])[^/]*/"
)
_IDENTIFIER: Final = re.compile(r"[^\s()]+")


class LeftOut(NamedTuple):
    """That a plain run leaves a test out. With neither field, it is switched off."""

    on_request: OnRequest | None = None
    doubt: str = ""
    """Set if it cannot be told whether anyone runs it."""


def left_out_by_path(
    settings: PytestSettings, path: str, item: Item, ignored: Sequence[str]
) -> LeftOut | None:
    """`ignored` has the globs that `conftest.py` files give."""
    node_id = item.node_id(path, settings.folder)
    if settings.collects_only or not _is_named_as_a_test(settings, item):
        return LeftOut()
    if deselected := [each for each in settings.deselected if node_id.startswith(each)]:
        return apart_or_off(deselected[0])
    return left_out_file(settings, path, ignored, any_name=item.format == "unittest")


def left_out_file(
    settings: PytestSettings, path: str, ignored: Sequence[str] = (), any_name: bool = False
) -> LeftOut | None:
    """`any_name` is for a file that another runner finds, whatever `python_files` says."""
    name = path.removeprefix(settings.folder)
    start = next((each for each in settings.starts if is_within(path, each)), None)
    steps = _steps_to(path, settings.folder, start)
    for step in steps:
        is_folder = step != path
        is_ignored = any(fnmatchcase(step, glob) for glob in (*settings.ignored, *ignored))
        if is_ignored or (is_folder and fits_file(step, settings.norecursedirs or ())):
            doubt = f"pytest is set to leave out {step}/, so this test may never run" if is_folder else ""
            return apart_or_off(name, doubt)
    if steps and not any_name and not fits_file(path, settings.python_files or ("*",)):
        return apart_or_off(name)
    is_hidden = settings.norecursedirs is None and any(fits_file(each, _NORECURSEDIRS) for each in steps[:-1])
    if settings.starts and not start:
        is_suite = (_SUITE.search(name.lower()) or _TESTS_FOLDER.search(name)) and not _RETIRED.search(name)
        doubt = "this test lies outside `testpaths`, and so may never run"
        return LeftOut(OnRequest.PATH) if is_suite else LeftOut(doubt=doubt)
    return LeftOut(OnRequest.PATH) if is_hidden else None


def left_out_by_expression(
    settings: PytestSettings, path: str, item: Item, marks: Collection[str]
) -> LeftOut | None:
    """By `-m` and `-k`. A parametrised test's cases have names of their own, which are not known."""
    if _holds(settings.markers, marks.__contains__) is False:
        return LeftOut(OnRequest.MARKER)
    names = [*path.removeprefix(settings.folder).split("/"), *item.name.split("."), *marks]
    otherwise = None if "parametrize" in marks else False

    def is_keyword(word: str) -> bool | None:
        return any(word.lower() in name.lower() for name in names) or otherwise

    if _holds(settings.keywords, is_keyword) is False:
        return apart_or_off(" ".join(filter(is_keyword, _IDENTIFIER.findall(settings.keywords))))
    return None


def apart_or_off(name: str, doubt: str = "") -> LeftOut:
    return LeftOut(OnRequest.PATH) if _SUITE.search(name.lower()) else LeftOut(doubt=doubt)


def _is_named_as_a_test(settings: PytestSettings, item: Item) -> bool:
    *classes, function = item.name.split(".")
    return item.format == "unittest" or (
        fits_name(function, settings.python_functions or ("",))
        and all(fits_name(each, settings.python_classes or ("",)) for each in classes)
    )


def _steps_to(path: str, folder: str, start: str | None) -> list[str]:
    """The folders that pytest enters on its way to a file, then the file. Its start is never ignored."""
    steps = []
    while path != folder and not (start and fnmatchcase(path, start)):
        steps.append(path)
        path = posixpath.dirname(path)
    return steps[::-1]


def _holds(expression: str, is_true: Callable[[str], bool | None]) -> bool | None:
    """Works out `a and not (b or c)`. None if that cannot be done."""

    def spell(word: re.Match[str]) -> str:
        return word[0] if word[0] in ("and", "or", "not") else repr(is_true(word[0]))

    def value(node: ast.expr) -> bool | None:
        match node:
            case ast.Constant(bool(known)):
                return known
            case ast.UnaryOp(_, operand):
                return None if (inner := value(operand)) is None else not inner
            case ast.BoolOp(operator, operands):
                values, decisive = [*map(value, operands)], isinstance(operator, ast.Or)
                return decisive if decisive in values else None if None in values else not decisive
        return None

    try:
        return (
            value(ast.parse(_IDENTIFIER.sub(spell, expression).strip(), mode="eval").body)
            if expression
            else None
        )
    except (SyntaxError, RecursionError, MemoryError):
        return None
