"""Holds the models of the standard library to Python: what is true there may be unknown, but is never false.

Each snippet ends in a condition that holds. `U` gives back its argument, which the interpreter cannot tell.
"""

import textwrap

import pytest

from evalgap.files import Disk
from evalgap.workspace import Workspace

IMPORTS = """\
import abc, asyncio, bisect, collections.abc, dataclasses, decimal, enum, functools, heapq, itertools
import json, os, stat, types, typing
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
    "@functools.cache\ndef store(name): return []\nstore('a').append(1)\nstore('a') and not store('b')",
    "not collections.Counter() and not decimal.Decimal(0)",
    "class Bag(collections.UserDict): ...\nnot Bag()",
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
    "def add(x, seen=[]):\n    seen.append(x)\n    return seen\nadd(1)\nlen(add(2)) == 2",
    "fs = [lambda i=i: i for i in (1, 2)]\nfs[0]() == 1",
    "class C:\n    one = None\n    def __new__(cls):\n        cls.one = cls.one or super().__new__(cls)\n"
    "        return cls.one\nC() is C()",
    "class Once(type):\n    made = {}\n    def __call__(cls):\n        if cls not in cls.made:\n"
    "            cls.made[cls] = super().__call__()\n        return cls.made[cls]\n"
    "class C(metaclass=Once): ...\nC() is C()",
    "class C:\n    def __setattr__(self, name, value): object.__setattr__(self, name, value * 2)\nc = C()\n"
    "c.a = 1\nc.a == 2",
    "class Doubled:\n    def __set_name__(self, owner, name): self.name = '_' + name\n"
    "    def __get__(self, this, owner): return getattr(this, self.name)\n"
    "    def __set__(self, this, value): setattr(this, self.name, value * 2)\nclass C:\n    a = Doubled()\n"
    "c = C()\nc.a = 1\nc.a == c._a == 2",
    "class C:\n    a = 1\nc = C()\nc.__dict__['a'] = 2\nc.a == 2",
    "class C:\n    a = 1\nc = C()\nvars(c).update(a=2)\nc.a == 2",
    "class C:\n    def __init__(self): self.__a = 1\nc = C()\nc._C__a = 2\n"
    "c._C__a == 2 and hasattr(C(), '_C__a')",
    "class Quiet:\n    def __enter__(self): ...\n    def __exit__(self, *error): return True\n"
    "with Quiet():\n    raise KeyError\nTrue",
    "class C:\n    @property\n    def a(self): raise AttributeError\n"
    "not hasattr(C(), 'a') and getattr(C(), 'a', 1) == 1",
    "@typing.runtime_checkable\nclass Runs(typing.Protocol):\n    def run(self): ...\nclass C:\n"
    "    def run(self): ...\nisinstance(C(), Runs)",
    "class C:\n    def __len__(self): return 0\nisinstance(C(), collections.abc.Sized)",
    "class P(typing.NamedTuple):\n    a: int\nisinstance(P(1), tuple)",
    "@dataclasses.dataclass\nclass D:\n    a: int = 0\nD() == D(0)",
    "@dataclasses.dataclass\nclass D:\n    a: int = dataclasses.field(compare=False)\nD(1) == D(2)",
    "@dataclasses.dataclass\nclass D:\n    a: int\n    def __eq__(self, other): return True\nD(1) == D(2)",
    "class M(BaseModel):\n    a: int = Field(1, exclude=True)\n'a' not in M().model_dump()",
    "class M(BaseModel):\n    a: tuple = (1,)\nM().model_dump(mode='json')['a'] == [1]",
    "class M(BaseModel):\n    @pydantic.model_validator(mode='after')\n"
    "    def refuse(self): raise ValueError\nM.model_construct()",
    "class E(enum.Enum):\n    A = 1\n    B = 1\nE.A is E.B",
    "m = mock.Mock()\ntype(m).a = mock.PropertyMock(return_value=2)\nm.a == 2",
    "not stat.S_ISDIR(0)",
    "json.loads(json.dumps({1: (2,)})) == {'1': [2]}",
    "d = {'a': 1}\njson.loads(json.dumps(d))['a'] = 2\nd['a'] == 1",
    "def items():\n    yield 1\n    raise KeyError\nseen = []\ntry:\n    for each in items():\n"
    "        seen.append(each)\nexcept KeyError:\n    pass\nseen",
    "class E(enum.IntEnum):\n    A = enum.auto()\nE.A == 1",
    "class E(enum.IntEnum):\n    A = 0\nnot E.A",
    "seen = []\nU(lambda work, value: work(value))(seen.append, 1)\nseen",
    "seen = []\ndef work(): seen.append(1)\nU(lambda name, work: work())('a', work)\nseen",
    "xs = []\nheapq.heappush(xs, 1)\nxs",
    "xs = [1]\nheapq.heappop(xs)\nnot xs",
    "xs = [2]\nbisect.insort(xs, 1)\nxs[0] == 1",
    "@dataclasses.dataclass\nclass D:\n    a: int\n    def __post_init__(self): self.b = self.a\n"
    "dataclasses.replace(D(1), a=2).b == 2",
    "@dataclasses.dataclass\nclass D:\n    a: dataclasses.InitVar[int] = 1\n"
    "    def __post_init__(self, a): self.b = a\ndataclasses.replace(D(), a=2).b == 2",
    "class M(BaseModel):\n    a: list = Field(default_factory=list)\nm = M()\n"
    "m.model_copy(deep=True).a.append(1)\nnot m.a",
    "s = t = {1}\nt -= {1}\nnot s",
    "s = t = frozenset({1})\nt -= {1}\ns",
    "s = t = frozenset()\nt |= {1}\nnot s",
    "{'a': 1, **U({'a': 2})}['a'] == 2",
    "d = {'a': 1}\nd.update(U({'a': 2}))\nd['a'] == 2",
    "seen, twice = set(), False\nfor each in U([1, 1]):\n    if each in seen:\n        twice = True\n"
    "    seen.add(each)\ntwice",
    "step = 'a'\ntry:\n    step = 'b'\n    U(int)('x')\n    step = 'c'\n"
    "except ValueError:\n    pass\nstep == 'b'",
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
