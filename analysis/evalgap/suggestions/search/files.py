"""Gives a unit real files in `tmp_path`, which make a plainer and truer test than a mock of `Path`."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.index.source import Definition, last_name
from evalgap.suggestions.draft import AccessPath, Draft
from evalgap.suggestions.example_texts import made_up, text_for
from evalgap.suggestions.nodes import call, dotted, literal, swapped
from evalgap.suggestions.safe_inputs import is_mild
from evalgap.suggestions.validation.temporary_files import (
    LISTINGS,
    QUERIES,
    TEMPORARY_FOLDER,
    FileUse,
)

_NAMES_A_FILE: Final = re.compile(r"(?i)(path|file|filename|src|dst|dest)$")
_NAMES_A_FOLDER: Final = re.compile(r"(?i)(dir|directory|folder|root|cwd|workspace)(_path)?$")


def names_a_path(name: str) -> bool:
    return bool(_NAMES_A_FILE.search(name) or _NAMES_A_FOLDER.search(name))


def paths_built_in(name: str, argument: ast.expr) -> list[ast.expr]:
    """The argument or its entries, where a test gives `str(path)`."""
    named: list[tuple[object, ast.expr]] = [(name, argument)]
    if isinstance(argument, ast.Dict):
        named += zip((getattr(each, "value", "") for each in argument.keys), argument.values, strict=True)
    return [each for key, each in named if names_a_path(str(key)) and last_name(each) == "str"]


def moved_to_temporary_folder(draft: Draft, unit: Definition) -> Draft:
    """Each argument that is named like a path, and is a relative one."""

    def moved(name: object, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant(str(text)) if text and is_mild(text) and type(name) is str:
                if _NAMES_A_FOLDER.search(name) or text == ".":
                    return call(ast.Name("str"), ast.Name("tmp_path"))
                return call(ast.Name("str"), _spelled(text)) if _NAMES_A_FILE.search(name) else node
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return ast.Dict(keys, [moved(getattr(key, "value", None), each) for key, each in pairs])
            case ast.Call(function, args, keywords):
                return ast.Call(function, args, [ast.keyword(e.arg, moved(e.arg, e.value)) for e in keywords])
        return node

    here = {name: each for name, each in unit.defaults.items() if getattr(each, "value", None) == "."}
    arguments = {**draft.arguments, **here, **draft.arguments}
    return replace(draft, arguments={name: moved(name, each) for name, each in arguments.items()})


def with_file_for(draft: Draft, use: FileUse, value: ast.expr, steps: AccessPath) -> Iterator[Draft]:
    """Makes what a call looks for or reads, so that the steps lead from its result to the value."""
    wanted = getattr(value, "value", None)
    methods = [each.name for each in steps if each.kind != "call" and each.name != "__enter__"]
    if (use.action, *methods) in (("read_text",), ("open", "read")):
        if type(wanted) is str or isinstance(value, ast.BinOp):
            yield with_file(draft, use, value)
    elif use.action in QUERIES and not steps:
        if not wanted:
            yield _without_file(draft, use)
        yield from (with_file(draft, use, each) for each in (made_up(text_for("content")), None))
    elif use.action in LISTINGS and not steps and getattr(value, "elts", True):
        name = re.sub(r"^\*$", text_for("file"), posixpath.basename(use.pattern)).replace("*", "notes")
        inside = use._replace(path=f"{use.path}/{name}", has_folder=True)
        yield with_file(draft, inside, made_up(text_for("content")))


def with_file(draft: Draft, use: FileUse, content: ast.expr | None) -> Draft:
    """With no content, a folder. It takes the place of what the set-up made there."""
    if TEMPORARY_FOLDER.fullmatch(use.path):
        return draft
    path = _spelled(use.path)
    steps = [call(dotted(path, "write_text"), content) if content else call(dotted(path, "mkdir"))]
    if not use.has_folder:
        steps.insert(0, call(dotted(_spelled(posixpath.dirname(use.path)), "mkdir"), parents=literal(True)))
    return replace(draft, setup=(*_without_file(draft, use).setup, *map(ast.Expr, steps)))


def _without_file(draft: Draft, use: FileUse) -> Draft:
    making = tuple(ast.unparse(dotted(_spelled(use.path), each)) for each in ("write_text", "mkdir"))
    return replace(
        draft, setup=tuple(each for each in draft.setup if not ast.unparse(each).startswith(making))
    )


def without_borrowed_files(draft: Draft) -> Iterator[Draft]:
    """Fresh seeds without the files that a borrowed set-up writes last, with a plain path or with its own.

    An earlier one stays, since a library that the set-up calls may read it.
    """
    setup = [each for each in draft.setup if ast.unparse(each) != ast.unparse(draft.call)]
    written: list[ast.stmt] = []
    for statement in reversed(setup if draft.is_borrowed else []):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(_, "write_text" | "write_bytes" | "touch"))):
                written.append(statement)
            case ast.With([ast.withitem(opened)], [_, *_]) if last_name(opened) == "open":
                written.append(statement)
            case _ if any(isinstance(e, ast.Call) and last_name(e) != "mkdir" for e in ast.walk(statement)):
                break
    if not written:
        return
    light = replace(draft, setup=tuple(e for e in setup if e not in written), patches={}, settings={})
    plain = call(ast.Name("str"), _spelled(text_for("path")))
    for name, given in draft.arguments.items():
        yield from (light.with_argument(name, swapped(given, e, plain)) for e in paths_built_in(name, given))
    yield light


def _spelled(path: str) -> ast.expr:
    return ast.BinOp(ast.Name("tmp_path"), ast.Div(), literal(TEMPORARY_FOLDER.sub("", path)))


OTHER_PATHS: Final = (made_up(text_for("path")), call(ast.Name("str"), _spelled("missing.txt")))
"""To try in place of one that a test has built: a relative one, and one where nothing is."""
