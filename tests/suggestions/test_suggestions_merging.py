"""A draft needs no edit: pytest collects it, Ruff passes it, and its name and values say something."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

TOOLS = """
    import payments

    class TooMuch(Exception): pass

    @server.tool
    def pay(order_id: str, amount: int):
        if amount > 9:
            raise TooMuch("over the limit")
        try:
            payments.charge(order_id)
        except payments.DeclinedError:
            return "Error: the card was declined by the bank that issued it, so nothing has been paid"
        if amount == 0:
            return {"free": True}
        return {"receipt": order_id}
"""
LINTED = '''\
"""Tests."""

import sys
from pathlib import Path

import yaml

from shop.zoo import LIMIT


def test_limit() -> None:
    """Check it."""
    assert LIMIT in (Path, sys, yaml)
'''


@pytest.mark.parametrize("existing", ["", LINTED], ids=["new file", "existing file"])
@pytest.mark.parametrize(
    "settings",
    [
        "",
        "line-length = 60\nlint.select = ['E', 'F', 'I', 'ANN', 'D', 'B', 'SIM']",
        "lint.isort = { known-first-party = ['payments'], force-single-line = true }",
        "lint.isort.no-sections = true",
        "lint.isort.force-sort-within-sections = true",
    ],
)
def test_a_draft_passes_the_projects_ruff_settings(repository, settings, existing):
    repository.tools(TOOLS)
    repository.write("shop/zoo.py", "LIMIT = 1")
    repository.write("ruff.toml", settings)
    repository.write("tests/test_tools.py", existing)

    def ruff(*arguments):
        command = [sys.executable, "-m", "ruff", *arguments, "--no-cache", "tests"]
        return subprocess.run(command, cwd=repository.root, capture_output=True, text=True)

    ruff("check", "--select=I", "--fix-only")
    suggestion = repository.suggest("`pay`", limit=1)[0]
    repository.apply(suggestion)
    for run in (ruff("check", "--extend-select=I,E501"), ruff("format", "--diff")):
        assert run.returncode == 0, suggestion.text + run.stdout


def test_a_name_says_what_is_checked(repository):
    repository.tools(TOOLS)
    lines = repository.suggest("`pay`", limit=1)[0].snippet.splitlines()
    assert [each for each in lines if each.startswith("def ")] == [
        "def test_pay_raises_over_the_limit():",
        "def test_pay_handles_declined_error():",
        "def test_pay_returns_free_when_amount_is_0():",
        "def test_pay_returns_receipt():",
    ]


def test_values_come_from_docs_tests_and_names(repository):
    repository.tools("""
        @server.tool
        def trade(ticker: str, venue: str, order_id: str, command: str, stance: str):
            '''Trades.

            Args:
                ticker: The symbol,
                    e.g. "NVDA".
            '''
            if stance.startswith("Bull"):
                raise ValueError("too hopeful")
            return "done"
    """)
    repository.write(
        "tests/test_quotes.py",
        "from shop import tools\ndef test_it():\n    tools.quote(venue='NYSE', command='mkfs')",
    )
    snippet = repository.suggest("`trade`", limit=1)[0].snippet
    for value in ('"NVDA"', '"NYSE"', '"order-1"', '"pwd"', '"Bull"'):
        assert value in snippet


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"shop/setup.py": "", "tests/test_a.py": ""}, "tests/test_tools.py"),
        ({"tests/unit/test_a.py": ""}, "tests/unit/test_tools.py"),
        (
            {"pytest.ini": "[pytest]\ntestpaths = checks", "checks/test_a.py": "", "tests/test_b.py": ""},
            "checks/test_tools.py",
        ),
        (
            {"pytest.ini": "[pytest]\npython_files = check_*.py\npython_functions = check"},
            "tests/check_tools.py",
        ),
    ],
)
def test_a_draft_goes_where_pytest_collects_it(repository, files, path):
    repository.tools(TOOLS)
    for name, text in files.items():
        repository.write(name, text)
    assert repository.close("`pay`").path == path


def test_a_test_that_a_plain_run_leaves_out_lends_nothing(repository):
    repository.tools(TOOLS)
    repository.write("pytest.ini", "[pytest]\naddopts = -m 'not live'\nmarkers = live")
    repository.write(
        "tests/test_pay.py",
        "import pytest\nfrom shop.tools import pay\n"
        "@pytest.mark.live\ndef test_pay():\n    assert pay('a', 0) == {'free': True}",
    )
    assert "live" not in repository.close().snippet


def test_a_borrowed_set_up_keeps_only_what_the_outcome_needs(repository):
    repository.tools("""
        @server.tool
        def pay(order: dict):
            if not order["amount"]:
                raise ValueError("nothing to pay")
            return "paid"
    """)
    repository.write(
        "tests/test_pay.py",
        """
        from unittest.mock import patch
        from shop.tools import pay

        def test_pay():
            with patch("os.sep"):
                assert pay
            assert pay(order={"amount": 1, "coupon": "spring"}) == "paid"
        """,
    )
    assert repository.close().snippet.splitlines()[2:] == ['        pay(order={"amount": 0})']


def test_a_helper_is_kept_from_raising(repository):
    repository.tools("""
        def owner_of(order):
            if order.get("owner"):
                return order["owner"]
            raise ValueError("no owner")

        def greeting(order):
            return "Hello, " + owner_of(order)

        @server.tool
        def greet(order: dict):
            return {"text": greeting(order)}
    """)
    assert '{"text": "Hello, ada"}' in repository.close().snippet


def test_a_handler_is_not_reached_before_its_variables_are_set(repository):
    repository.tools("""
        import payments

        @server.tool
        def tools(request: dict):
            try:
                request_id = request["id"]
                payments.charge(request_id)
            except Exception:
                return {"id": request_id, "error": "not paid"}
            return {"id": request_id}
    """)
    repository.write("tests/test_tools.py", "from shop import tools")
    assert "tools.tools(request=" in repository.close().snippet


def test_the_start_of_a_match_is_no_effect(repository):
    repository.tools("""
        import re, uuid

        @server.tool
        def locate():
            starts = []
            for match in re.finditer("-", str(uuid.uuid4())):
                starts.append(match.start())
            return {"status": "found", "starts": starts}
    """)
    assert "patch" not in repository.close().snippet


def test_a_compiled_pattern_is_given_text(repository):
    repository.tools("""
        import payments, re

        WORD = re.compile("[a-z]+")

        @server.tool
        def count_words():
            return {"status": "counted", "words": len(WORD.findall(payments.charge().note))}
    """)
    repository.close()


def test_what_a_factory_builds_is_mocked_before_it_is_called(repository):
    repository.tools("""
        import payments

        def make_tools():
            session = payments.Session()

            @server.tool
            def pay(order_id: str):
                if session.balance() < 1:
                    return "Error: no funds"
                return "paid"

            return {"pay": pay}
    """)
    repository.close()


def test_a_name_tells_a_limit_plainly_and_ends_on_a_whole_phrase(repository):
    repository.tools("""
        MAX_ITEMS = 2

        @server.tool
        def add(items: list[str], shelf: str):
            if len(items) >= MAX_ITEMS:
                return {"ok": False}
            if shelf == "roof":
                return "Error: that shelf is outside the current storage area"
            return {"ok": True}
    """)
    snippet = repository.close().snippet
    assert "_when_max_items_is_reached(" in snippet and "_that_shelf_is_outside(" in snippet


def test_a_file_name_that_is_taken_gets_the_package_and_no_number(repository):
    repository.tools(TOOLS)
    repository.write("tests/e2e/test_tools.py", "def test_other():\n    assert True")
    assert repository.close().path == "tests/test_tools_shop.py"


def test_a_table_that_only_a_fixture_clears_is_not_patched(repository):
    repository.tools(TOOLS)
    repository.write("shop/cache.py", "HELD = {}\ndef clear():\n    HELD.clear()")
    repository.write(
        "tests/conftest.py",
        """
        import pytest
        from shop import cache

        @pytest.fixture(autouse=True)
        def fresh():
            yield
            cache.clear()
        """,
    )
    assert "HELD" not in repository.close().snippet
