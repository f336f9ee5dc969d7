"""A tool's body gets its arguments as pydantic converts them. pydantic itself says what is right."""

import sys
from types import ModuleType

import pytest
from pydantic import validate_call

from evalgap.files import Disk
from evalgap.model import Status
from evalgap.workspace import Workspace

TYPES = """
import enum
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NewType, Optional, TypeAlias
from uuid import UUID

from pydantic import *
from typing_extensions import TypedDict

class Size(enum.Enum):
    SMALL = "small"
class Colour(str, enum.Enum):
    RED = "red"
class Level(enum.Enum):
    LOW = 1
class Cup(BaseModel):
    kind: Literal["cup"] = "cup"
    sizes: list[Size] = []
class Pot(BaseModel):
    kind: Literal["pot"]
class Plain(BaseModel):
    model_config = ConfigDict(use_enum_values=True)
    size: Size
class Stripped(BaseModel):
    model_config = {"str_strip_whitespace": True}
    x: Optional[str]
@dataclass
class Tray:
    size: Size
class Count(TypedDict):
    n: int
class Capped(BaseModel):
    x: int
    @model_validator(mode="after")
    def cap(self):
        self.x = min(self.x, 10)
        return self
class Lowered(BaseModel):
    x: str
    @field_validator("x")
    @classmethod
    def lower(cls, value):
        return value.lower()
class Sized(BaseModel):
    x: Size
class Defaulted(BaseModel):
    x: int = 5
class Renamed(BaseModel):
    x: str = Field(alias="y")

Cups = list[Cup]
Lower: TypeAlias = Annotated[str, AfterValidator(str.lower)]
Lowers = list[Lower]
OrderId = NewType("OrderId", int)
"""
NAMES = (
    "Annotated, AfterValidator, Any, Capped, Colour, Count, Cup, Cups, Defaulted, HttpUrl, Level, Literal, "
    "Lower, Lowered, Lowers, OrderId, Path, Plain, Pot, Renamed, SecretStr, Size, Sized, StringConstraints, "
    "Stripped, Tray, UUID, constr, date"
)
IMPORTS = f"import kinds\nfrom reexported import {NAMES}\n"

# The parameter's type or the tool's schema, what it is given, and a condition that then holds.
WORKED_OUT = [
    ("str", "a", "x == 'a'"),
    ("Literal['a', 'b']", "a", "x == 'a'"),
    ("int | str", "5", "x == '5'"),
    ("dict[str, Any]", {"k": "5"}, "x['k'] == '5'"),
    ("list[str] | None", ["a"], "x == ['a']"),
    ("Size", "small", "x is Size.SMALL"),
    ("'Size'", "small", "x is Size.SMALL"),
    ("kinds.Size | None", "small", "x == Size.SMALL"),
    ("Colour", "red", "x is Colour.RED"),
    ("Level", 1, "x is Level.LOW"),
    ("list[Size]", ["small"], "Size.SMALL in x"),
    ("int | None", "5", "x == 5"),
    ("OrderId", "5", "x == 5"),
    ("float", 5, "f'{x}' == '5.0'"),
    ("bool", 1, "x is True"),
    ("bool", "no", "x is False"),
    ("set[str]", ["a", "a"], "len(x) == 1"),
    ("tuple[int, str]", ["1", "2"], "x == (1, '2')"),
    ("tuple[int, ...]", ["1", "2"], "x == (1, 2)"),
    ("Path", "a", "x != 'a'"),
    ("constr(strip_whitespace=True)", " ", "not x"),
    ("Annotated[str, 'a name', StringConstraints(to_lower=True)]", "A", "x == 'a'"),
    ("Cup", {"sizes": ["small"]}, "Size.SMALL in x.sizes"),
    ("Cup | Pot", {"kind": "pot"}, "isinstance(x, Pot)"),
    ("Cups", [{}], "isinstance(x[0], Cup)"),
    ("dict[str, Cup]", {"a": {}}, "isinstance(x['a'], Cup)"),
    ("Plain", {"size": "small"}, "x.size == 'small'"),
    ("Stripped", {"x": " "}, "not x.x"),
    ("Tray", {"size": "small"}, "x.size is Size.SMALL"),
    ("Count", {"n": "5"}, "x['n'] == 5"),
    ("schema Sized", {"x": "small"}, "x is Size.SMALL"),
    ("schema Stripped", {"x": " "}, "not x"),
    ("schema Capped", {"x": 50}, "x == 10"),
    ("schema Defaulted", {}, "x == 5"),
    ("schema Renamed", {"y": "a"}, "x == 'a'"),
]
LEFT_OPEN = [
    ("date", "2024-01-01", "not isinstance(x, str)"),
    ("UUID", "12345678-1234-5678-1234-567812345678", "not isinstance(x, str)"),
    ("HttpUrl", "http://example.org", "str(x).endswith('/')"),
    ("SecretStr", "a", "x != 'a'"),
    ("Annotated[str, AfterValidator(lambda text: text * 2)]", "a", "x == 'aa'"),
    ("Lower | None", "A", "x == 'a'"),
    ("kinds.Lowers", ["A"], "x == ['a']"),
    ("schema Lowered", {"x": "A"}, "x == 'a'"),
]
CASES = WORKED_OUT + LEFT_OPEN


def function_for(number, declared, condition):
    parameter = "x" if declared.startswith("schema") else f"x: {declared}"
    body = f"    if {condition}:\n        return 'it holds'\n    return 'it fails'\n"
    return f"def tool_{number}({parameter}):\n{body}"


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    root = tmp_path_factory.mktemp("conversions")
    tools, tests = [IMPORTS, "from langchain_core.tools import tool\n"], ["import shop\n"]
    for number, (declared, given, condition) in enumerate(CASES):
        schema = declared.partition("schema ")[2]
        tools += [f"@tool(args_schema={schema or None})\n", function_for(number, declared, condition)]
        call = f"shop.tool_{number}.invoke({given if schema else {'x': given}})"
        tests.append(f"def test_{number}():\n    assert 'it ' in {call}\n")
    files = {
        "kinds": [TYPES],
        "reexported": [f"from kinds import {NAMES}\n"],
        "shop": tools,
        "test_shop": tests,
    }
    for name, parts in files.items():
        (root / f"{name}.py").write_text("".join(parts), encoding="utf-8")
    return Workspace(Disk(root)).analyse()


@pytest.mark.parametrize(("declared", "given", "condition"), CASES)
def test_the_way_that_pydantic_takes(analysis, monkeypatch, declared, given, condition):
    number = CASES.index((declared, given, condition))
    kinds = ModuleType("kinds")
    for name in ("kinds", "reexported"):
        monkeypatch.setitem(sys.modules, name, kinds)
    exec(TYPES + IMPORTS + function_for(number, declared, condition), vars(kinds))
    function, schema = (
        getattr(kinds, f"tool_{number}"),
        getattr(kinds, declared.partition("schema ")[2], None),
    )
    assert (function(schema(**given).x) if schema else validate_call(function)(given)) == "it holds"

    ways = {each.action: each.id for each in analysis.behaviors.values() if each.subject == f"tool_{number}"}
    taken, other = ways["return 'it holds'"], ways["return 'it fails'"]
    found = {key for each in analysis.findings for key in each.behavior_ids}
    assert taken not in found
    assert analysis.assessments[other].status is not Status.COVERED
    assert (analysis.assessments[taken].status is Status.COVERED) == (number < len(WORKED_OUT))
