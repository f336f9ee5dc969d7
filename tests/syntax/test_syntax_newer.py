"""Syntax that is newer than the host reads like a clean file."""

import ast
import random
import sysconfig
import tokenize
from pathlib import Path

import pytest

from evalgap.syntax import parse, parses, templates
from evalgap.syntax.recovery import recover

SAME_AS = [
    ("def f[T](x): pass", "def f(x): pass"),
    ("async def f[T: (int, str) = str, *Ts = *tuple[int], **P](x): pass", "async def f(x): pass"),
    ("def f[\n  T,  # a ] b\n  U: 'x]',\n](x: T) -> U: pass", "def f(x: T) -> U: pass"),
    ("class A[T]: pass", "class A: pass"),
    ("class Ä[T = int] (B[T], metaclass=M): pass", "class Ä(B[T], metaclass=M): pass"),
    ("type X = int", "X = int"),
    ("type X[T]=list[T]; type Y[\nT\n] = X", "X = list[T]; Y = X"),
    ("if a: type X = int\ntype(x).a = type = 1", "if a: X = int\ntype(x).a = type = 1"),
    ('f"{a["b"]}"', "f\"{a['b']}\""),
    ('f"é{{{a["b"]!r:>{w}.{p}}}}\\n" "z" f"{c = }"', "f\"é{{{a['b']!r:>{w}.{p}}}}\\nz{c = }\""),
    ('f"{f"{x["k"]}"}"', 'f"""{f"{x[\'k\']}"}"""'),
    ('f"{\n  a != b  # why }\n}"', 'f"{a != b}"'),
    ('rf"\\d\\{a["b"]}"', "rf\"\\d\\{a['b']}\""),
    ('f"\\N{DEGREE SIGN}{a["b"], c}"', "f\"°{a['b'], c}\""),
    ('t"a{b}" t"{c:3}"', 'f"a{b}{c:3}"'),
    ('t""', 'f""'),
    ('@tool(t"{a}")\ndef f(): pass', '@tool(f"{a}")\ndef f(): pass'),
    ("try: a\nexcept A, b.B:\n  c", "try: a\nexcept (A, b.B):\n  c"),
    ("try: a\nexcept* A, B:c", "try: a\nexcept* (A, B): c"),
    ("lazy import a.b as c\nlazy from d import e\nlazy = 1", "import a.b as c\nfrom d import e\nlazy = 1"),
]

INVALID_EVERYWHERE = [
    "def f[](x): pass",
    "def f[1](x): pass",
    "def f[T +](x): pass",
    "def f[*Ts: int](x): pass",
    "def f[T = *a](x): pass",
    "def f[T: a'b'](x): pass",
    "try: a\nexcept A, *B: b",
    "def f[T]: pass",
    "type X = a = b",
    "type X = a, b",
    "type X[] = a",
    "type 1 = a",
    'f"{a["b"]"',
    'f"{a["b"]}}"',
    'f"{a["b"] c}"',
    'f"{a["b"]!z}"',
    'f"{a["b"]}{}"',
    'f"{a["b"]}\\x"',
    'print f"{a["b"]}"',
    'f"{a["b"]}" = 1',
    't"a" "b"',
    'b"a" f"{a["b"]}"',
    "try: a\nexcept A, B as error: b",
    "lazy a",
    "[**a for a in b]",
    "print 'a'",
]


@pytest.fixture
def rewriting_every_f_string(monkeypatch):
    """Takes the path of an older host, whichever runs the tests."""
    monkeypatch.setattr(templates, "host_accepts", lambda _: False)


@pytest.mark.parametrize(("newer", "older"), SAME_AS)
@pytest.mark.usefixtures("rewriting_every_f_string")
def test_newer_syntax_gives_the_tree_of_its_older_spelling(newer, older):
    tree, faults = recover(newer)
    assert faults == []
    assert ast.dump(tree) == ast.dump(ast.parse(older))
    assert parses(newer)


@pytest.mark.parametrize("text", INVALID_EVERYWHERE)
def test_what_no_python_accepts_is_a_problem(text):
    assert len(parse("a.py", text).problems) == 1
    assert not parses(text)


def test_unpacking_in_comprehensions_keeps_its_stars():
    flat, merged = parse("a.py", "[*a for a in b]\n{**a for a in b}").tree.body
    assert ast.unparse(flat) == "[*a for a in b]"
    assert isinstance(merged.value, ast.DictComp)
    assert (merged.value.key.id, merged.value.value) == ("a", None)


def test_positions_are_those_of_the_original():
    text = 'def f[T = é](one):\r\n    return t"é{two["k"]:{three}}" + four\ntry: a\nexcept A, B: five\n'
    tree = parse("a.py", text).tree
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.arg):
            assert ast.get_source_segment(text, node) == ast.unparse(node)
    assert ast.get_source_segment(text, tree.body[0].body[0].value.left) == 't"é{two["k"]:{three}}"'


def standard_library_sample():
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(path for path in library.glob("*.py") if path.stat().st_size < 60_000)
    return [pytest.param(path, id=path.name) for path in random.Random(1).sample(files, 25)]


@pytest.mark.parametrize("path", standard_library_sample())
def test_a_fault_at_the_end_leaves_the_tree_of_a_library_module_as_it_was(path):
    with tokenize.open(path) as file:
        text = file.read()
    expected = ast.parse(f"{text}\npass")
    parsed = parse(path.name, f"{text}\n1 + ")
    assert len(parsed.problems) == 1
    assert ast.dump(parsed.tree, include_attributes=True) == ast.dump(expected, include_attributes=True)


@pytest.mark.parametrize("path", standard_library_sample())
@pytest.mark.usefixtures("rewriting_every_f_string")
def test_rewritten_f_strings_equal_those_of_the_host(path):
    with tokenize.open(path) as file:
        text = file.read()
    assert ast.unparse(recover(text)[0]) == ast.unparse(ast.parse(text))
