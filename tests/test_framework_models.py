"""A model must take any arguments, since the code that calls it may be unfinished or only partly known."""

import inspect
import keyword
import random
import re

import pytest

from evalgap.files import Disk
from evalgap.frameworks import FRAMEWORKS
from evalgap.interpreter.values.entities import LibraryClass, lineage_of
from evalgap.workspace import Workspace

pytestmark = pytest.mark.slow

PRELUDE = """
from elsewhere import unknown, Thing
def function(name, ctx=None):
    return name
class Plain:
    name = "plain"
either = function if unknown() else None
"""
VALUES = [
    *(
        "None",
        "'text'",
        "3",
        "True",
        "unknown()",
        "Thing()",
        "function",
        "either",
        "Plain",
        "Plain()",
        "made",
    ),
    *("[]", "[function]", "[made, None, 'text']", "[unknown()]", "('START', function, {'a': made})", "{}"),
    *("{'name': 'text', 3: function}", "{unknown(): unknown()}", "lambda state: state", "[*unknown()]"),
]


def keywords_of(framework):
    """Every word that its models quote, among which are the parameters that they read."""
    models = [*framework.library.names.values()]
    models = [getattr(each, "model", None) for each in models] + [
        method for each in models if type(each) is LibraryClass for method in each.methods.values()
    ]
    modules = {inspect.getmodule(each) for each in models if inspect.isfunction(each)}
    words = {
        word for each in modules for word in re.findall(r'"([a-z]+(?:_[a-z]+)*)"', inspect.getsource(each))
    }
    return sorted(word for word in words if not keyword.iskeyword(word)) or ["name"]


def calls_of(framework, choose):
    keywords = keywords_of(framework)

    def arguments():
        named = choose.sample(keywords, min(len(keywords), choose.choice([0, 2, 25])))
        given = choose.choices(VALUES, k=choose.randrange(4)) + [
            f"{each}={choose.choice(VALUES)}" for each in named
        ]
        return ", ".join(given + ["**unknown()"] * (choose.random() < 0.1))

    distinct = {id(getattr(each, "model", each)): name for name, each in framework.library.names.items()}
    for name in distinct.values():
        value = framework.library.names[name]
        opening = "from {} import {} as it; made = None".format(*name.split(":"))
        yield f"{opening}; made = it({arguments()}); made({arguments()})"
        for cls in lineage_of(value) if type(value) is LibraryClass else ():
            for member in filter(str.isidentifier, [*cls.methods, *cls.statics]):
                yield f"{opening}; made = it({arguments()}); made.{member}({arguments()})({arguments()})"


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda each: each.name)
def test_any_arguments(framework, tmp_path):
    choose = random.Random(0)
    bodies = [
        f"def call_{number}(tools=()):\n    tools = (); {line}\n"
        for number, line in enumerate(calls_of(framework, choose))
    ]
    (tmp_path / "app.py").write_text(PRELUDE + "".join(bodies))
    (tmp_path / "test_app.py").write_text(PRELUDE + "".join(bodies).replace("def call_", "def test_"))
    problems = Workspace(Disk(tmp_path), read_everything=True).analyse().problems
    assert [each for each in problems if "is a bug" in each.message] == []
