"""A fault spoils its own statement, and no more."""

import ast
import random
import warnings

import pytest

from evalgap.syntax import parse, parses, split_lines

# Lines that end in `#!` are those that must be left out.
CASES = {
    "open call": "def a():\n    x = call(1,  #!\n    return x\ndef b(): pass",
    "open call over lines": "x = call(  #!\n    [1, 2,  #!\n)  #!\ny = 2",
    "open string": "a = 1\nb = 'text  #!\nc = 3",
    "open field": 'a = f"{b  #!\nc = "d"',
    "open docstring": 'def a():\n    """Doc  #!\n    return 1\ndef b():\n    """Doc."""\n    return 2',
    "stray bracket": "a = 1)  #!\nb = 2",
    "trailing dot": "class A:\n    def f(self):\n        self.  #!\n    def g(self): pass",
    "header": "@tool  #!\ndef a(:  #!\n    1 +  #!\ndef b(): pass",
    "no colon": "def a()  #!\n    return 1  #!\nb = 2",
    "no body": "def a():  #!\ndef b(): pass",
    "decorator": "@mark.  #!\ndef a(): pass  #!\ndef b(): pass",
    "lone decorator": "@tool  #!\nb = 2",
    "no handler": "def a():\n    try:  #!\n        b()  #!\n    return 1",
    "clause": "if a:  #!\n    b  #!\nelif:  #!\n    c  #!\nd",
    "clause body": "if a:\n    b\nelse:\n    c +  #!\n    d",
    "lone else": "a = 1\nelse:  #!\n    b  #!\nc = 1",
    "case body": "match a:\n    case 1:\n        b +  #!\n    case 2:\n        c",
    "indent": "a = 1\n    b = 2  #!\n    c = 3  #!\nd = 4",
    "first indent": "  a = 1  #!\nb = 2",
    "dedent": "def a():\n    if b:\n        c\n      d  #!\n    return 1",
    "tabs": "def a():\n        b\n\tc  #!\n        d",
    "null byte": "a = 1\nb = '\0'  #!\nc = 3",
    "lone surrogate": "a = 1\nb = '\ud800'  #!\nc = 3",
    "deep brackets": f"a = 1\nb = {'[' * 300}{']' * 300}  #!\nc = 3",
    "huge sum": f"a = 1\nb = {'+'.join('x' * 200_000)}  #!\nc = 3",
    "beside newer syntax": 'def a[T = int](b):\n    t"{b}" +  #!\n    return t"{b}"',
}

SAMPLE = '''\
"""A module.

With text: more (of it.
"""
from app import tool  # it's here


@tool("refund", tags=["é", {"a": 1}])
async def refund[T](order: T, *, amount: float = 0.0) -> str:
    """Refund an order."""
    try:
        total = amount + \\
            1
    except KeyError, ValueError:
        raise Failure(f"no {order["id"]!r:>{amount}}") from None
    match order:
        case {"paid": True}:
            return t"{total}"
    return (
        r'\\d'  # why
        "b"
    )
'''


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", CASES)
def test_only_the_faulty_statement_is_left_out(name, newline):
    lines = CASES[name].split("\n")
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("#!")]
    parsed = parse("a.py", newline.join(lines))

    assert parsed.damaged == (range(marked[0], marked[-1] + 1),)
    assert [(problem.path, problem.line in marked) for problem in parsed.problems] == [("a.py", True)]
    statements = [node for node in ast.walk(parsed.tree) if isinstance(node, ast.stmt)]
    assert all(isinstance(node, ast.Pass) for node in statements if node.lineno in marked)
    if len(lines) not in marked:
        assert len(lines) in {node.lineno for node in statements}


def test_each_fault_has_its_own_problem_and_line():
    parsed = parse("a.py", "a +\ndef b():\n    c = 1\n    if c:\n    d = (\n")
    assert [(problem.line, problem.message) for problem in parsed.problems] == [
        (1, "Syntax error: invalid syntax"),
        (4, "Syntax error: expected an indented block after 'if' statement on line 4"),
        (5, "Syntax error: '(' was never closed"),
    ]


def test_a_doubtful_escape_warns_nobody():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert parses("a = '\\d'\nb = t'\\d{a}'")
    assert caught == []


@pytest.mark.parametrize(
    "text",
    [
        "if a: pass\n" + "elif a: pass\n" * 20_000,
        "".join(" " * depth + "if a:\n" for depth in range(300)),
        'f"{' * 3000,
        "(\n" * 3000,
    ],
    ids=["elifs", "indents", "f-strings", "brackets"],
)
def test_extreme_nesting_is_a_named_problem(text):
    assert parse("a.py", text).problems


def test_every_prefix_keeps_the_statements_before_the_cut():
    assert parses(SAMPLE)
    after_import = SAMPLE.index("  # it's")
    for cut in range(len(SAMPLE)):
        parsed = parse("a.py", SAMPLE[:cut])
        assert len(parsed.problems) == len(parsed.damaged), cut
        if cut >= after_import:
            assert all(lines.start >= 8 for lines in parsed.damaged), cut
            assert isinstance(parsed.tree.body[1], ast.ImportFrom), cut


def test_a_random_slip_never_costs_the_whole_file():
    rng = random.Random(7)
    start = SAMPLE.index("@tool")
    for _ in range(1500):
        at = rng.randrange(start, len(SAMPLE))
        text = SAMPLE[:at] + rng.choice(["", *"()[]{}'\":\\\n\t\f #@=*,"]) + SAMPLE[at + rng.randrange(3) :]
        assert isinstance(parse("a.py", text).tree.body[1], ast.ImportFrom), text


def test_lines_break_only_where_python_breaks_them():
    assert split_lines("a\r\nb\rc\u2028d\fe\n") == ["a", "b", "c\u2028d\fe", ""]
