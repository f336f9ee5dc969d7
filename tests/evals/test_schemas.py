"""Which arguments get past a tool's schema, held against pydantic itself."""

import pytest
from pydantic import ValidationError, validate_call

from evalgap.files import Disk
from evalgap.model import Status
from evalgap.workspace import Workspace

TYPES = """\
from enum import Enum
from typing import Annotated, List, Literal, Optional, Union
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, conint
class Desk(str, Enum):
    EAST = "east"
class Loan(BaseModel):
    weeks: int = Field(le=4)
    note: str = ""
Short = Annotated[str, Field(max_length=1)]
"""
EXACT = [
    *(
        "int",
        "float",
        "str",
        "bool",
        "int | None",
        "Optional[str]",
        "Union[int, str]",
        "Short",
        "Desk",
        "Loan",
    ),
    *("list[int]", "List[Loan]", "dict", "Literal['east', 'west']", "PositiveInt", "conint(lt=2)"),
    *("Annotated[float, Field(ge=1, lt=9)]", "Annotated[list, Field(min_length=1)]"),
]
VALUES = [
    *(0, 1, 9, 2.0, 2.5, True, None, "", "1", "2.5", "east", "yes", [], [1], ["x"], {}, {"weeks": 2}),
    *({"weeks": 9}, [{"weeks": 1}], [{"note": "x"}]),
]


@pytest.mark.parametrize("annotation", [*EXACT, "Annotated[int, BeforeValidator(lambda _: 1)]", "object"])
def test_a_body_is_reached_just_if_pydantic_lets_the_argument_through(tmp_path, annotation):
    tools = (f"@tool\ndef take_{n}(value: {annotation}):\n    return 'taken'\n" for n in range(len(VALUES)))
    source = TYPES + "".join(tools)
    tests = (
        f"def test_{n}():\n    try:\n        app.take_{n}.invoke({{'value': {value!r}}})\n"
        "    except ValueError:\n        pass\n"
        for n, value in enumerate(VALUES)
    )
    (tmp_path / "app.py").write_text(f"from langchain_core.tools import tool\n{source}")
    (tmp_path / "test_app.py").write_text("import app\n" + "".join(tests))
    analysis = Workspace(Disk(tmp_path)).analyse()
    statuses = {each.subject: analysis.assessments[key].status for key, each in analysis.behaviors.items()}
    exec(source, real := {"tool": validate_call})

    def is_accepted(value):
        try:
            return bool(real["take_0"](value=value))
        except ValidationError:
            return False

    reached = [
        each for n, each in enumerate(VALUES) if statuses[f"take_{n}"] is not Status.POTENTIALLY_UNCOVERED
    ]
    assert repr(reached) == repr([each for each in VALUES if is_accepted(each)])
