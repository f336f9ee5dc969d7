"""Inputs that would hang a naive interpreter or exhaust its memory, each beside a tool that is verified.

Each is analysed in a process whose memory and time are capped. The caps only stop a runaway.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from textwrap import indent

import pytest
from mutants import Memory

from evalgap.model import Status
from evalgap.workspace import Workspace

resource = pytest.importorskip("resource")

TOOL = """\
from langchain_core.tools import tool
{module}
@tool
def refund(amount: int) -> str:
{tool}
    return "refunded"
"""
TEST = """\
import pytest
from app import refund

def test_refund():
{test}
    assert refund.invoke(dict(amount=1)) == "refunded"
"""


def doubling(start, step, then="pass"):
    return f"x = {start}\nfor _ in range(100):\n    {step}\n{then}"


WIDE = "x = list(range(5000))\n"
NESTED = doubling("()", "x = (x, x, x, x, x, x, x, x, x, x)", "")
CUBE = "x = [0] * 5000\nx = [x] * 5000\nx = [x] * 5000\nx = [x] * 5000\n"
RING = "x = []\nd = {'list': x}\nd['itself'] = d\nx += [x, d] * 100\n"
USES = ("str(x)", "x == list(x)", "{x: 1}", "{x, 1}", "odd(x)", "copy.deepcopy(x)", "'a' in json.dumps(x)")

CODE = {
    "a huge range": "for i in range(10**9):\n    x = i\nx = sum(range(10**30)), list(range(10**9))",
    "nested loops": "for a in range(900):\n    for b in range(900):\n        x = [c for c in range(900)]",
    "ranges in a loop": "x = [list(range(5000)) for a in range(900) for b in range(900)]",
    "a long while": "x = 0\nwhile x < 10**9:\n    x += 1",
    "a string added to itself": doubling("'ab'", "x += x"),
    "a string formatted into itself": doubling(
        "'ab'", "x = f'{x}{x}' + '%s%s' % (x, x) + '{0}{0}'.format(x)"
    ),
    "a string joined to itself": "x = ('a' * 50000).join(['b' * 50000] * 5000)",
    "a string replaced in itself": doubling("'aa'", "x = x.replace('a', 'aa')"),
    "text with gaps replaced in itself": doubling("f'aa{odd}'", "x = x.replace('a', 'aaaa')"),
    "a string quoted again and again": doubling("'\\\\'", "x = f'{x!r}'"),
    "a string encoded again and again": doubling("'\\\\'", "x = x.encode('unicode_escape').decode()"),
    "JSON in JSON": doubling("'a'", "x = json.dumps([x, x])", "'a' in x"),
    "a list added to itself": doubling("[1]", "x = x + x; x += x; x.extend(x)"),
    "a list spread into itself": doubling("[1]", "x = [*x, *x]"),
    "a list chained to itself": doubling("[1]", "x = list(itertools.chain(x, x))"),
    "a generator of itself": doubling("[1]", "x = [a for a in x for b in (1, 2)]"),
    "a set of a huge list": "x = set([odd() for _ in range(900)] * 5) - {odd() for _ in range(900)}",
    "wide comparisons": WIDE + "y = set(x) == set(x[::-1]), set(x) - set(x), set(x) <= set(x)",
    "powers": doubling("9", "x = x**x * x**64", "y = 9**9**9, 1 << 10**12, pow(10, 10**9), 1e308**2"),
    "a sum that doubles": "x = 1\nfor _ in range(900):\n    x = sum([x] * 500); x = sum([x] * 500)\nstr(x)",
    "a huge number": f"x = 0x{'f' * 10_000}\ny = round(x), x / 2, str(x), 'a' in json.dumps(x)",
    "odd numbers": "x = round(1.5, 1.0), round(float('nan')), int(float('inf'))",
    "repeats": "x = 'a' * 10**12, [0] * 10**12, 10**12 * (0,), b'a' * 10**12, '' * 10**30, [] * 10**30",
    "widths": "x = '%999999999d' % 1, f'{1:999999999}', '{:999999999}'.format(1), format(1, '999999999')",
    "padding": "x = 'a'.center(10**9), 'a'.zfill(10**9), '\\t'.expandtabs(10**9), bytes(10**10)",
    "recursion": "def f(n):\n    return f(n + 1) + f(n + 2) if n < 10**6 else 0\nf(0)",
    "mutual recursion": "".join(f"def f{n}():\n    f{n + 1}(); f{n + 1}()\n" for n in range(60)) + "f0()",
    "endless attributes": "class A:\n    def __getattr__(self, n):\n        return odd and self.a.b\nA().c",
    "a chain of classes": "class A: pass\nfor _ in range(900):\n    class A(A): pass\nA().x",
    "a chain of partials": "f = len\nfor _ in range(900):\n    f = functools.partial(f)\nf('a')",
    "a slow match=": "with pytest.raises(OSError, match='(a+)+$'):\n    raise OSError('a'*99 + '!')",
    "a slow search": "re.search('(a*)*b', 'a' * 99), re.compile('(a|aa)+b').match('a' * 99)",
    "a pattern of brackets": "re.search('[' * 50000, 'a')",
    "a path that doubles": doubling("pathlib.Path('ab')", "x = x / x / os.path.join(x, x)"),
    "400 elifs": "if odd == 0:\n    x = 0\n"
    + "".join(f"elif odd == {n}:\n    x = {n}\n" for n in range(1, 400)),
    "a sum of 4,000 terms": "x = " + " + ".join(["odd"] * 4000),
    "a chain of 4,000 calls": "x = odd" + ".a()" * 4000,
    "a condition of 4,000 terms": "x = " + " and ".join(f"odd({n})" for n in range(4000)),
    "a lone surrogate": "x = '\\ud800'.encode(errors='ignore'), 'a' in json.dumps('\\ud800')",
    **{f"a tuple of tuples in {use}": NESTED + use for use in USES},
    **{f"a list of lists in {use}": CUBE + use for use in USES if "{" not in use},
    **{f"a list that holds itself in {use}": RING + use for use in USES if "{" not in use},
}
IMPORTS = "import copy, functools, itertools, json, os, pathlib, re, pytest\nfrom vendor import odd\n"

LINE = 200_000
UNITS = (
    "a",
    "a.",
    " ",
    "\n",
    "@",
    "@a.",
    "tool, ",
    "from a import (",
    "from  ",
    "self.a:",
    "assert ",
    "{",
    "[",
)
LONG_LINES = {repr(unit): f'x = """a {unit * (LINE // len(unit))}"""' for unit in (*UNITS, "A", "\\'", "#")}

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
ROW = '{"input": "hi", "expected_tools": %s}\n'
DATA = {
    "an alias bomb": ("cases.yaml", f"{BOMB}cases:\n- {{input: hi, expected_tools: *a30}}\n"),
    "a merge bomb": ("cases.yaml", f"{MERGES}cases:\n- {{input: hi, expected_tools: *a60}}\n"),
    "an alias to itself": ("cases.yaml", "cases: &a\n- {input: hi, expected_tools: *a}\n"),
    "YAML 100,000 deep": ("cases.yaml", f"- input: hi\n  expected_tools: {'[' * 100_000}{']' * 100_000}\n"),
    "JSON 300 deep": ("cases.jsonl", ROW % ("[" * 300 + "]" * 300)),
    "JSON 100,000 deep": ("cases.jsonl", ROW % ("[" * 100_000 + "]" * 100_000)),
    "a huge number in JSON": ("cases.jsonl", ROW % ("9" * 100_000)),
    "a lone surrogate in JSON": ("cases.jsonl", ROW % '["\\ud800"]'),
    "a long call": ("cases.jsonl", ROW % f'"{", " * LINE}{"a(" * LINE})"'),
    "comments that never close": ("cases.json", f"[{ROW % '[]'}{'/* ' * LINE}"),
    "a string that never closes": ("cases.json", f'[{ROW % "[]"},"' + '\\"' * LINE),
    "a long cell": ("cases.csv", f'input,expected_tools\nhi,"{"a" * 2 * LINE}\n'),
}


def _cap():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def _verdict(files):
    analysis = Workspace(Memory(files)).analyse()
    statuses = [analysis.assessments[unit].status for unit in analysis.units]
    return statuses, analysis.findings, analysis.problems


def check(extra=(), module="", tool="", test=""):
    files = {
        "app.py": TOOL.format(module=IMPORTS + module, tool=indent(tool, "    ")),
        "test_app.py": IMPORTS + TEST.format(test=indent(test, "    ")),
        **dict(extra),
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _cap) as pool:
        statuses, findings, problems = pool.submit(_verdict, files).result()
    assert [each for each in problems if "which is a bug" in each.message] == []
    assert [each.message for each in findings if each.span.path == "app.py"] == []
    assert statuses == [Status.COVERED] or (problems and statuses in ([], [Status.UNAVAILABLE]))


@pytest.mark.parametrize("place", ["module", "test"])
@pytest.mark.parametrize("name", CODE)
@pytest.mark.slow
def test_costly_code_gives_a_result_or_a_named_problem(name, place):
    check(**{place: CODE[name]})


@pytest.mark.parametrize("name", LONG_LINES)
@pytest.mark.slow
def test_a_long_line_is_read(name):
    check(tool=LONG_LINES[name], test=LONG_LINES[name])


@pytest.mark.parametrize("name", DATA)
def test_costly_data_spoils_only_itself(name):
    path, text = DATA[name]
    check({f"evals/{path}": text})
