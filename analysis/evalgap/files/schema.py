"""Checks a table of settings, and words what is wrong with it."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ValidationError

from evalgap.files.globs import check_glob
from evalgap.model import EvalgapError


def _check_name(name: str) -> str:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"{name!r} is not a Python name, such as `action` or `app.tools.action`")
    return name


_Globs = tuple[Annotated[str, AfterValidator(check_glob)], ...]
_Names = tuple[Annotated[str, AfterValidator(_check_name)], ...]


class _DatasetKeys(BaseModel, extra="forbid"):
    input: tuple[str, ...] = ()
    expected_output: tuple[str, ...] = ()
    expected_tools: tuple[str, ...] = ()
    forbidden_tools: tuple[str, ...] = ()
    expected_route: tuple[str, ...] = ()


class _Settings(BaseModel, extra="forbid"):
    include: _Globs = ()
    exclude: _Globs = ()
    tool_decorators: _Names = ()
    tool_base_classes: _Names = ()
    dataset_keys: _DatasetKeys = _DatasetKeys()


_CAUSES = {
    "tuple_type": "must be a list of strings",
    "string_type": "must be a string",
    "model_type": "must be a table",
}


def validate(table: object, path: str, prefix: tuple[str, ...]) -> dict[str, Any]:
    try:
        return _Settings.model_validate(table).model_dump()
    except ValidationError as failure:
        faults = (f"{path}: {_key(prefix + error['loc'])}: {_cause(error)}" for error in failure.errors())
        raise EvalgapError("\n".join(faults)) from None


def _key(location: tuple[str | int, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]


def _cause(error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden":
        *table, key = error["loc"]
        known = list((_DatasetKeys if table else _Settings).model_fields)
        if close := get_close_matches(key, known, n=1):
            return f"unknown key; did you mean {close[0]}?"
        return f"unknown key; the keys are {', '.join(known)}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return _CAUSES.get(error["type"], str(error["msg"]))
