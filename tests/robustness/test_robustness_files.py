"""Ordinary files and ordinary faults, from the disk to the verdicts. State is tested with the CLI."""

import codecs
import cProfile
import json
import pstats

import pytest

from evalgap.files import Disk
from evalgap.workspace import Workspace

TOOLS, TESTS, CASES = "shop/tools.py", "tests/test_tools.py", "evals/cases.jsonl"
CLEAN = {"refund": "covered", "lookup": "covered", "cancel": "potentially_uncovered"}


def analyse(shop):
    return Workspace(Disk(shop.root)).analyse()


def statuses(analysis):
    return {unit.subject: analysis.assessments[id].status for id, unit in analysis.units.items()}


def places(analysis):
    return [(each.path, each.line) for each in analysis.problems]


def test_the_clean_repository(shop):
    analysis = analyse(shop)
    assert (statuses(analysis), analysis.problems) == (CLEAN, ())
    assert {(each.span.path, each.span.line) for each in analysis.findings} == {(TOOLS, 8), (TOOLS, 19)}


@pytest.mark.parametrize("path", [TOOLS, TESTS, CASES, "evalgap.toml"])
@pytest.mark.parametrize(
    ("start", "newline"), [(codecs.BOM_UTF8, "\n"), (b"", "\r\n"), (codecs.BOM_UTF8, "\r\n")]
)
def test_a_byte_order_mark_or_crlf_changes_nothing(shop, path, start, newline):
    clean = analyse(shop)
    shop.write({path: start + shop.files[path].replace("\n", newline).encode()})
    assert analyse(shop) == clean


@pytest.mark.parametrize("path", [TOOLS, TESTS])
def test_a_coding_cookie_changes_nothing(shop, path):
    shop.write({path: "# A comment\n" + shop.files[path]})
    clean = analyse(shop)
    shop.write({path: ("# coding: cp1252\n" + shop.files[path]).encode("cp1252")})
    assert analyse(shop) == clean


@pytest.mark.parametrize("path", [TOOLS, TESTS])
@pytest.mark.parametrize(
    "code",
    [
        "type Amount[T = int] = list[T]",
        "def first[T](items: list[T]) -> T: ...",
        'label = f"{"a" + f"{1}"}"',
        'label = t"{1} item"',
        "try: pass\nexcept KeyError, OSError: pass",
        "lazy import json",
    ],
)
def test_newer_syntax_changes_nothing(shop, path, code):
    clean = analyse(shop)
    shop.write({path: f"{shop.files[path]}{code}\n"})
    assert analyse(shop) == clean


@pytest.mark.parametrize(
    "row",
    [
        {"input": "one\u2028two\u2029three\x85four"},
        {"input": "where is it?"},
        {"inputs": {"text": "stop it"}},
        {"question": "stop it", "expected_output": "done"},
    ],
)
def test_every_row_is_read(shop, row):
    line = json.dumps(row | {"expected_tools": ["cancel"]}, ensure_ascii=False)
    shop.write({CASES: f"{shop.files[CASES]}{line}\n"})
    analysis = analyse(shop)
    assert (statuses(analysis), analysis.problems) == (CLEAN | {"cancel": "covered"}, ())
    assert analysis.eval_counts["jsonl"] == {CASES: 2}


@pytest.mark.parametrize(
    ("path", "addition", "line"),
    [
        (TOOLS, "    total = 1 +* 2\n", 22),
        (TESTS, "from shop.tools import cancel\ndef test_it():\n    assert cancel.func('a') = = 1\n", 8),
        (CASES, '{"input": "stop it", "expected_tools": ["cancel"\n', 2),
    ],
)
def test_a_bad_line_puts_in_doubt_only_what_it_could_touch(shop, path, addition, line):
    shop.write({path: shop.files[path] + addition})
    analysis = analyse(shop)
    assert (statuses(analysis), places(analysis)) == (CLEAN | {"cancel": "unavailable"}, [(path, line)])
    assert [each.span.line for each in analysis.findings] == [8]


DEEP = {
    "400 elifs": "if n == 0:\n        return 0\n"
    + "".join(f"    elif n == {n}:\n        return {n}\n" for n in range(1, 400)),
    "a sum of 4,000 terms": "if n:\n        return 0\n    return " + " + ".join(["n"] * 4000),
    "a condition of 4,000 terms": "if " + " + ".join(["n"] * 4000) + ":\n        raise ValueError",
    "a lone surrogate": "if n:\n        raise ValueError('\\ud800')\n    return '\\udfff'",
}


@pytest.mark.parametrize("name", DEEP)
def test_an_extreme_tool_gives_a_result_or_a_problem_of_its_own_file(shop, name):
    head = "from langchain_core.tools import tool\n@tool\ndef extreme(n):\n    "
    shop.write({"shop/extreme.py": head + DEEP[name]})
    analysis = analyse(shop)
    found = statuses(analysis)
    assert CLEAN.items() <= found.items()
    assert {each.path for each in analysis.problems} == (set() if "extreme" in found else {"shop/extreme.py"})
    assert not any("bug" in each.message for each in analysis.problems)


@pytest.mark.parametrize("value", ["[" * 300 + "]" * 300, '{"a":' * 300 + "1" + "}" * 300, '"\\ud800"'])
def test_an_extreme_row_is_read(shop, value):
    call = f'{{"name": "cancel", "args": {{"order": {value}}}}}'
    shop.write({"evals/more.jsonl": f'{{"input": {value}, "expected_tool_calls": [{call}]}}\n'})
    analysis = analyse(shop)
    assert (statuses(analysis), analysis.problems) == (CLEAN | {"cancel": "covered"}, ())


@pytest.mark.slow
def test_work_grows_linearly_with_the_tests_in_a_file(shop):
    def calls_made(count):
        test = "def test_{0}():\n    assert refund.invoke(dict(amount={0})) == 'refunded {0} €'\n"
        shop.write(
            {TESTS: "from shop.tools import refund\n" + "".join(map(test.format, range(1, count + 1)))}
        )
        with cProfile.Profile() as profile:
            assert analyse(shop).eval_counts["pytest"] == {TESTS: count}
        return pstats.Stats(profile).total_calls

    analyse(shop)
    assert calls_made(2000) < 11 * calls_made(200)


def test_an_ignored_virtualenv_is_skipped_and_a_package_called_build_is_not(shop):
    tools = shop.files[TOOLS]
    shop.write({".gitignore": "python311/\n", "python311/lib/sdk.py": tools})
    shop.write({"src/build/__init__.py": "", "src/build/tools.py": tools})
    assert {unit.span.path for unit in analyse(shop).units.values()} == {TOOLS, "src/build/tools.py"}


def test_a_link_is_not_followed_and_leaves_the_scan_complete(shop, symlink):
    clean = analyse(shop)
    for name, target in {
        "file.py": "old/tools.py",
        "folder": "old",
        "loop": ".",
        "broken.py": "none",
    }.items():
        symlink(shop.root / name, target)
    assert analyse(shop) == clean and clean.complete
