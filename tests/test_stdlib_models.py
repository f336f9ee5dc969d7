"""Holds the models of the standard library to Python: what is true there may be unknown, but is never false.

Each snippet ends in a condition that holds. `U` gives back its argument, which the interpreter cannot tell.
"""

import textwrap

import pytest

from evalgap.files import Disk
from evalgap.workspace import Workspace

IMPORTS = """\
import asyncio, dataclasses, enum, functools, itertools, os, types, typing
from collections import deque
from functools import partial
from pathlib import Path
from unittest import mock
import pydantic
from pydantic import BaseModel, Field
"""


def raises(code, exception):
    return f"try:\n    {code}\n    raised = False\nexcept {exception}:\n    raised = True\nraised"


WITH_ENUM = "class E(enum.Enum):\n    A = 'a'\nclass M(BaseModel):\n    e: E\n"
SNIPPETS = [
    "sum([1, 2], U(3)) == 6",
    "max([1], [2]) == [2]",
    "max(0, *U([1, 2])) == 2",
    "len(range(0, *U([3]))) == 3",
    "'x' in set().union(*U([{'x'}]))",
    "s = set()\ns.update(*U([{'x'}]))\n'x' in s",
    "a, b = zip(*U([(1, 2)]))\nlen(a) == 1",
    "list(itertools.chain(*[['a'] for _ in U([1])]))[0] == 'a'",
    "os.path.join('a', *U(['b'])) == 'a/b'",
    "str(Path(*U(['a', 'b']))) == 'a/b'",
    "str(Path('a').joinpath(*U(['b']))) == 'a/b'",
    "partial(lambda a=1: a, **U({'a': 2}))() == 2",
    "seen = []\nlist(map(lambda a, b: seen.append(a), [1], [2]))\nseen",
    "xs = [1, 1]\nxs.remove(1)\nxs == [1]",
    "xs = ['a']\nxs.insert(U(0), 'b')\nxs[0] == 'b'",
    "d = deque(['a'])\nd.extendleft(['b'])\nlen(d) == 2",
    "d = {'a': 1}\nd.popitem()\nnot d",
    "s = {'a'}\ns.difference_update({'a'})\nnot s",
    raises("['a'].remove('b')", "ValueError"),
    raises("['a'].remove(U('b'))", "ValueError"),
    raises("['a'].index('b')", "ValueError"),
    raises("{'a'}.remove('b')", "KeyError"),
    raises("max([])", "ValueError"),
    "str(b'ab', 'utf-8') == 'ab'",
    "f'  a{U(1)}'.rstrip().startswith('  a')",
    "f'{U(1)}a  '.lstrip().endswith('a  ')",
    "str(Path('./a/')) == 'a'",
    "str(Path('a.txt').parent) == '.'",
    "str(Path('a/b').parents[0]) == 'a'",
    "class M(BaseModel):\n    a_b: int = Field(1, alias='aB')\n'aB' in M().model_dump(by_alias=True)",
    "class C: ...\nc = C()\nsetattr(c, U('a'), 1)\nhasattr(c, 'a')",
    "asyncio.run(asyncio.sleep(0, 'a')) == 'a'",
    "with mock.patch.dict(os.environ, clear=True):\n    os.environ.setdefault('Q', 'a')\n"
    "    value = os.getenv('Q')\nvalue",
    "o = types.SimpleNamespace(a=1)\nmock.patch.object(target=o, attribute='a', new=2).start()\no.a == 2",
    "m = mock.Mock()\nm.send()\nm.reset_mock()\nnot m.send.called",
    "not hasattr(mock.Mock(spec=['a']), 'b')",
    "getattr(mock.Mock(spec=['a']), 'b', None) is None",
    "m = mock.Mock()\ndel m.a\nnot hasattr(m, 'a')",
    "class C: ...\nC.a = mock.PropertyMock(return_value=2)\nC().a == 2",
    raises("len(None)", "TypeError"),
    "@functools.cache\ndef store(): return []\nstore().append(1)\nstore()",
    "@functools.lru_cache(1)\ndef store(): return []\nstore().append(1)\nstore.cache_clear()\nnot store()",
    "@dataclasses.dataclass\nclass D:\n    k: typing.ClassVar[int] = 2\n    a: int = 0\nD(1).a == 1",
    "class M(BaseModel):\n    a: bool\nnot M(a='false').a",
    f"{WITH_ENUM}M(e='a').e is E.A",
    f"{WITH_ENUM}M(e=E.A).model_dump(mode='json')['e'] == 'a'",
    "class M(BaseModel):\n    d: dict = {}\nM(d={'k': M()}).model_dump()['d'] == {'k': {'d': {}}}",
    "class M(BaseModel):\n    a: str\n    @pydantic.field_validator('a')\n"
    "    def up(cls, v): return v.upper()\nM(a='x').a == 'X'",
    "class M(BaseModel):\n"
    "    a: typing.Annotated[str, pydantic.AfterValidator(lambda v: v * 2)]\nM(a='x').a == 'xx'",
    "class M(BaseModel):\n    a: int = 0\n    @pydantic.model_validator(mode='before')\n"
    "    def fill(cls, data): return {'a': 1}\nM().a == 1",
    "class M(BaseModel, extra='allow'): ...\n'b' in M(b=1).model_dump()",
    "class M(BaseModel):\n    model_config = {'extra': 'allow'}\n'b' in M(b=1).model_dump()",
    "class M(BaseModel):\n    a: int = Field(0, validation_alias='b')\nM(b=1).a == 1",
    "@dataclasses.dataclass\nclass D:\n    a: int = dataclasses.field(default=0, init=False)\n"
    "    b: int = 0\nD(1).b == 1",
    "len(deque([1, 2], maxlen=1)) == 1",
    "q = deque([1], 1)\nq.append(2)\nq[0] == 2",
    "q = deque([1], 1)\nq.appendleft(2)\n1 not in q",
]


def as_function(name, snippet):
    setup, _, condition = snippet.rpartition("\n")
    body = f"{setup}\nif {condition}:\n    return 'holds'\nreturn 'fails'\n"
    return f"def {name}():\n{textwrap.indent(body, '    ')}"


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    root = tmp_path_factory.mktemp("snippets")
    tools = (f"@tool\n{as_function(f'tool_{number}', each)}" for number, each in enumerate(SNIPPETS))
    tests = (
        f"def test_{number}():\n    assert shop.tool_{number}.invoke({{}}) is not None\n"
        for number in range(len(SNIPPETS))
    )
    header = f"{IMPORTS}from langchain_core.tools import tool\nfrom opaque import U\n"
    (root / "shop.py").write_text("".join([header, *tools]), encoding="utf-8")
    (root / "test_shop.py").write_text("".join(["import shop\n", *tests]), encoding="utf-8")
    return Workspace(Disk(root)).analyse()


@pytest.mark.parametrize(("number", "snippet"), list(enumerate(SNIPPETS)))
def test_what_holds_is_not_ruled_out(analysis, number, snippet):
    names = {"U": lambda value: value}
    exec(IMPORTS + as_function("run", snippet), names)
    assert names["run"]() == "holds"

    (outcome,) = (
        each
        for each in analysis.behaviors.values()
        if each.subject == f"tool_{number}" and each.action == "return 'holds'"
    )
    assert analysis.assessments[outcome.id].evidence[0].note.startswith(("reaches it", "may reach it"))
