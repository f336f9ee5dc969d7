"""Where a suggestion goes, and what it leaves alone."""

import ast
import subprocess
import sys
from dataclasses import replace
from difflib import SequenceMatcher

import pytest

from evalgap.model import Code
from evalgap.suggestions import offers, suggest
from evalgap.suggestions.output import writer
from evalgap.suggestions.output.lint_settings import LintSettings

TOOLS = """
    class TooMuch(Exception): pass

    @server.tool
    def pay(amount: int):
        if amount > 9:
            raise TooMuch("over the limit")
        if amount < 0:
            return "Error: negative"
        return "paid"
"""
TEST = "def test_pay():\n    assert pay(1) == 'paid'\n"
FILES = {
    "plain": f"from shop.tools import pay\n\n\n{TEST}",
    "crlf": f"from shop.tools import pay\n\n\n{TEST}".replace("\n", "\r\n"),
    "tabs": f"from shop.tools import pay\n\n\n{TEST}".replace("    ", "\t"),
    "no last newline": f"from shop.tools import pay\n\n\n{TEST}".rstrip(),
    "comments": f'#!/bin/python\n"""Doc."""\nfrom __future__ import annotations\n'
    f"from shop.tools import (  # ours\n    pay,  # pays\n)\n{TEST}\n\n# the end\n",
    "main block": f"from shop.tools import pay\n{TEST}\nif __name__ == '__main__':\n    test_pay()\n",
    "taken names": f"from shop.tools import pay\nTooMuch = pytest = 1\n{TEST}",
    "unittest": "import unittest\nfrom shop import tools\n\nclass Pay(unittest.TestCase):\n"
    "  def test_pay(self):\n    self.assertEqual(tools.pay(1), 'paid')",
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_a_file_is_only_added_to(repository, text):
    repository.tools(TOOLS)
    repository.write("tests/test_pay.py", text)
    suggestion = repository.close("TooMuch")
    remaining = iter(suggestion.text)
    assert all(each in remaining for each in text)
    changes = SequenceMatcher(None, text.splitlines(), suggestion.text.splitlines()).get_opcodes()
    assert sum(end - start for kind, start, end, *_ in changes if kind != "equal") <= 1
    assert suggestion.text.count("\n") == suggestion.text.count("\r\n" if "\r" in text else "\n")
    assert suggestion.text.splitlines()[suggestion.line - 1].strip() == suggestion.snippet.splitlines()[0]


def test_imports_are_merged(repository):
    repository.tools(TOOLS)
    repository.write("tests/test_pay.py", FILES["plain"])
    assert repository.suggest("TooMuch")[0].text == (
        f"import pytest\n\nfrom shop.tools import TooMuch, pay\n\n\n{TEST}\n\n"
        "def test_pay_raises_over_the_limit():\n"
        "    with pytest.raises(TooMuch, match='over the limit'):\n"
        "        pay(10)\n"
    )


def test_the_workspace_is_left_as_it_was(repository):
    repository.tools(TOOLS)
    repository.write("tests/test_pay.py", FILES["plain"])
    analysis = repository.analyse()
    first = [suggest(repository.workspace, analysis, each) for each in analysis.findings]
    assert repository.workspace.analyse() is analysis
    assert first == [suggest(repository.workspace, analysis, each) for each in analysis.findings]
    assert [[each.title for each in own] for own in first] == [
        offers(analysis, each) for each in analysis.findings
    ]


def test_a_half_typed_file_is_not_written_to(repository):
    repository.tools(TOOLS)
    repository.write("tests/test_pay.py", FILES["plain"] + "\ndef test_more(:\n")
    assert all(each.path != "tests/test_pay.py" for each in repository.suggest("TooMuch"))


def test_a_finding_about_an_eval_gets_none(repository):
    repository.tools(TOOLS)
    analysis, finding = repository.analyse(), replace(repository.finding(), code=Code.STALE_EXPECTATION)
    assert offers(analysis, finding) == suggest(repository.workspace, analysis, finding) == []


def test_importing_the_package_does_not_import_libcst():
    code = "import sys, evalgap.suggestions; sys.exit('libcst' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


LONG_FILE = """\
import os

def first():
  pass

# about the second
@decorated(
  1)
@twice
def second(): return "\\\\1"  # its own

class TestNeeded:
  def test_it(self): pass

@(
  odd)
def third(): pass
LIMIT = 1
async def fourth():
  pass
  # left over

def last(): pass
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("classes", [(), ("TestNeeded",)])
def test_definitions_that_are_set_aside_come_back_as_they_were(monkeypatch, newline, classes):
    text = LONG_FILE.replace("\n", newline)
    tests, imports = ast.parse("def test_new(): pass").body, ast.parse("import re").body
    arguments = text, classes, tests, imports, LintSettings()
    assert "second()" not in writer.abridged(text, "TestNeeded")[0]
    written = writer.add_tests(*arguments)
    monkeypatch.setattr(writer, "abridged", lambda text, needed: (text, str))
    assert written == writer.add_tests(*arguments)
    assert "test_new" in written.text
