"""Each suggestion is inserted, run for real, and scanned again."""

from textwrap import dedent, indent

import pytest

pytestmark = pytest.mark.slow

CONDITIONS = [
    "amount > LIMIT",
    "not 0 < amount <= LIMIT",
    "amount * 2 > 10 and name == 'ada'",
    "name in NAMES",
    "name.lower() not in NAMES",
    "'drop table' in name.lower()",
    "name.startswith('/')",
    "not name or amount < 0",
    "len(name) > 200",
    "len(items) >= 2",
    "not items",
    "not all([name, items])",
    "any((note, amount > 9))",
    "WORDS.search(name)",
    "note is not None",
    "options.get('dry_run')",
    "any(word in name for word in NAMES)",
    "not re.match(r'^[a-z]+$', name)",
    "os.environ.get('SHOP_CLOSED') == 'yes'",
]


def test_conditions_are_solved_for_arguments(repository):
    tools = (
        f"@server.tool\n"
        f"def tool_{number}(name: str, amount: int, items: list[str], options: dict,\n"
        f"        note: str | None = None):\n"
        f"    if {condition}:\n"
        f"        raise ValueError('refused by rule {number}')\n"
        f"    return 'accepted'\n"
        for number, condition in enumerate(CONDITIONS)
    )
    constants = "import os, re\nLIMIT = 50\nNAMES = ('ada', 'bo')\nWORDS = re.compile('drop|delete')\n"
    repository.tools(constants + "".join(tools))
    for number, condition in enumerate(CONDITIONS):
        suggestion = repository.suggest(f"`tool_{number}`", limit=1)[0]
        assert suggestion.complete, condition
        assert f'pytest.raises(ValueError, match="refused by rule {number}")' in suggestion.snippet
        repository.apply(suggestion)
    run = repository.run()
    assert f"{2 * len(CONDITIONS)} passed" in run.stdout, run.stdout
    assert not repository.analyse().findings


def test_earlier_guards_are_passed_and_each_outcome_gets_a_test(repository):
    repository.tools("""
        STOCK = {"kettle": 2}

        @server.tool
        def order(item: str, count: int, mode: str = "post"):
            if item not in STOCK:
                return {"error": f"no such item as {item}"}
            if count > STOCK[item]:
                return {"error": "out of stock"}
            match mode:
                case "collect":
                    return {"ready": True}
            return {"sent": count}
    """)
    suggestion = repository.close()
    assert suggestion.creates_file
    assert suggestion.path == "tests/test_tools.py"
    assert suggestion.snippet.count("def test_") == 4


def test_dependencies_are_mocked_and_made_to_raise(repository):
    repository.tools("""
        import payments

        client = payments.Client()

        def _notify(text):
            payments.charge(text)

        @server.tool
        async def pay(card: str):
            _notify("paying")
            try:
                receipt = client.charge(card)
            except payments.DeclinedError as error:
                return f"Error: declined: {error}"
            if receipt["total"] > 100:
                await payments.refund(card)
                return "Error: too much"
            return "paid"
    """)
    assert 'side_effect = DeclinedError("simulated failure")' in repository.close().snippet


ASYNC_USES = {
    "nested with": """
        async with session.post(card) as reply:
            if reply.status != 200:
                return "Error: refused"
            body = await reply.json()
        if body["total"] > 100:
            return "Error: too much"
    """,
    "three deep": """
        async with session.acquire() as connection, connection.transaction() as work:
            if not await work.fetch(card):
                return "Error: no such card"
    """,
    "plain call": """
        reply = await session.get(card)
        reply.raise_for_status()
        if session.limits()["daily"] < reply.json()["total"]:
            return "Error: too much"
    """,
    "failure": """
        try:
            async with session.get(card) as reply:
                reply.raise_for_status()
        except payments.DeclinedError:
            return "Error: declined"
    """,
    "plain with": """
        with session.lock() as held:
            if held.owner() != card:
                return "Error: not yours"
    """,
    "gathered": """
        await asyncio.gather(session.charge(card), session.notify(card))
        if not card:
            return "Error: no card"
    """,
}


def tool_with_session(use):
    head = "import asyncio, payments\n@server.tool\nasync def pay(card: str):\n"
    body = indent(dedent(use), " " * 8)
    return f"{head}    async with payments.Session() as session:{body}    return 'paid'\n"


@pytest.mark.parametrize("use", ASYNC_USES.values(), ids=ASYNC_USES)
def test_a_mock_is_async_just_where_it_is_awaited(repository, use):
    repository.tools(tool_with_session(use))
    repository.close()


def test_async_for_is_given_nothing_that_it_cannot_go_through(repository):
    use = """
        async with session.stream(card) as reply:
            async for line in reply.lines():
                if line == "declined":
                    return "Error: declined"
    """
    repository.tools(tool_with_session(use))
    repository.apply(repository.suggest()[0])
    run = repository.run()
    assert run.returncode == 0 and "passed" in run.stdout, run.stdout


def test_a_method_raises_even_if_the_test_cannot_get_at_its_object(repository):
    repository.tools("""
        class Shelf:
            def find(self, title):
                return title.upper()

        def make_tools():
            shelf = Shelf()

            @server.tool
            def borrow(title: str):
                try:
                    return shelf.find(title)
                except LookupError:
                    return "Error: not on the shelf"

            return [borrow]
    """)
    repository.close()


def test_a_result_is_checked_as_it_is_after_the_call(repository):
    repository.tools("""
        class Till:
            @server.tool
            def ring_up(self, item: str):
                receipt = {}
                receipt["item"] = item
                return receipt
    """)
    assert 'assert result == {"item": "test-item"}' in repository.close().snippet


def test_a_variable_that_must_be_in_the_environment_is_set(repository):
    repository.tools("""
        import os, payments

        @server.tool
        def pay(card: str):
            payments.charge(card, os.environ["SHOP_PAYMENTS_KEY"])
            return "paid"
    """)
    repository.close()


def test_a_mock_deep_in_what_becomes_json_is_replaced(repository):
    repository.tools("""
        import json, payments

        @server.tool
        def pay(card: str):
            receipt = payments.charge(card)
            return json.dumps({"message": "paid in full", "receipts": [receipt.as_dict()]})
    """)
    assert "paid in full" in repository.close().snippet


def test_a_neighbours_test_that_may_be_live_lends_nothing(repository):
    repository.tools(FACTORY)
    repository.write("tests/e2e/test_notes.py", FACTORY_TESTS)
    assert repository.close("`forget`").path == "tests/test_tools.py"


@pytest.mark.parametrize(
    "effect",
    [
        "open('victim', 'w').write(name)",
        "Path('victim').write_text(name)",
        "os.remove('victim')",
        "os.replace('victim', name)",
        "Path('victim').unlink()",
        "shutil.move('victim', name)",
        "subprocess.run([sys.executable, '-c', 'open(\"victim\", \"w\")'])",
        "asyncio.run(asyncio.to_thread(os.remove, 'victim'))",
        "list(map(os.remove, ['victim']))",
        "logging.basicConfig(filename='victim', filemode='w', force=True)",
        "zipfile.ZipFile('victim', 'w')",
        "threading.Thread(target=os.remove, args=['victim']).start()",
    ],
)
def test_no_side_effect_happens_for_real(repository, effect):
    repository.write("victim", "intact")
    repository.tools(f"""
        import asyncio, logging, os, shutil, subprocess, sys, threading, zipfile
        from pathlib import Path

        @server.tool
        def wipe(name: str):
            {effect}
            return "wiped"
    """)
    repository.apply(repository.suggest()[0])
    assert repository.run().returncode == 0
    assert (repository.root / "victim").read_text() == "intact"


FACTORY = """
    class Store:
        def __init__(self):
            self.notes = {}
            self.locked = False

    def make_tools(store):
        @server.tool
        def read(key: str):
            if store.locked:
                raise PermissionError("the store is locked")
            return store.notes.get(key, "nothing")

        @server.tool
        def forget(key: str):
            if key not in store.notes:
                return "Error: no such note"
            del store.notes[key]
            return "forgotten"

        return {"read": read, "forget": forget}
"""
FACTORY_TESTS = """
    import pytest
    from shop.tools import Store, make_tools

    class TestNotes:
        @pytest.fixture
        def store(self):
            return Store()

        def test_read(self, store):
            store.notes["a"] = "hello"
            assert make_tools(store)["read"]("a") == "hello"
"""


@pytest.mark.parametrize("words", ["PermissionError", "`forget`"])
def test_the_closest_test_lends_its_fixtures_and_set_up(repository, words):
    repository.tools(FACTORY)
    repository.write("tests/test_notes.py", FACTORY_TESTS)
    suggestion = repository.close(words)
    assert suggestion.path == "tests/test_notes.py"
    assert "(self, store):" in suggestion.snippet


def test_a_test_neither_needs_nor_leaves_shared_state(repository):
    repository.tools("""
        SEATS = {"row": {"free": 1}}

        @server.tool
        def book(row: str):
            if not SEATS[row]["free"]:
                return "Error: full"
            SEATS[row]["free"] -= 1
            return "booked"
    """)
    repository.write(
        "tests/test_tools.py",
        "from shop.tools import book\n\ndef test_takes_the_last_seat():\n    book('row')\n",
    )
    repository.apply(repository.suggest()[0])
    run = repository.run()
    assert "2 passed" in run.stdout or "3 passed" in run.stdout, run.stdout
    assert run.returncode == 0, run.stdout


def test_what_cannot_be_derived_is_skipped_and_offered_once(repository):
    repository.tools("""
        import hashlib

        @server.tool
        def unlock(code: str):
            if code == "":
                return "Error: no code"
            if sum(map(ord, code)) * 7 % 1009 == 3:
                return "Error: that code is retired"
            return "open"
    """)
    repository.write(
        "tests/test_tools.py",
        "from shop.tools import unlock\n\ndef test_empty():\n    assert unlock('') == 'Error: no code'\n",
    )
    (suggestion,) = repository.suggest("retired")
    assert not suggestion.complete
    assert "TODO" in suggestion.snippet
    repository.apply(suggestion)
    assert "1 passed, 1 skipped" in repository.run().stdout
    assert repository.suggest("retired") == []


def test_the_users_strings_stay_text(repository):
    repository.tools(r"""
        @server.tool
        def quote(text: str):
            if text == "\"); import os; os._exit(70) #\n'\\":
                raise ValueError("(a+b)*[c] isn't \"allowed\"\n")
            return "é \u2028 ''' {fine}"
    """)
    repository.close()


def test_an_unfinished_test_names_what_it_would_call_for_real(repository):
    repository.tools("""
        import payments

        CLIENTS = [payments.Client()]

        @server.tool
        def pay(card: str):
            [each.charge(card) for each in CLIENTS]
            return "paid"
    """)
    suggestion = repository.suggest()[0]
    assert not suggestion.complete
    assert "First mock" in suggestion.snippet


def test_a_borrowed_set_up_is_undone_as_it_was_there(repository):
    repository.tools("""
        import payments

        @server.tool
        def pay(card: str):
            if not card:
                return "Error: no card"
            payments.charge(card)
            return "paid"
    """)
    repository.write(
        "tests/test_tools.py",
        """
        from unittest.mock import patch
        from shop.tools import pay

        def test_pay():
            patcher = patch("payments.charge")
            patcher.start()
            assert pay("visa") == "paid"
            patcher.stop()
        """,
    )
    assert "patcher.stop()" in repository.close("no card").snippet


HARD_WAYS = {
    "a raise in a try": """
        def tool(action: str, url: str = "", target: str = ""):
            try:
                if action == "save":
                    if not url:
                        raise ValueError("no url given")
                    if not target:
                        raise ValueError("no target given")
                    return "saved it"
                return "did nothing"
            except ValueError as error:
                raise RuntimeError(str(error)) from error
    """,
    "a list that a loop fills": """
        def tool(tasks: dict[int, Task]):
            lines = []
            for number, task in sorted(tasks.items()):
                if not task.is_done:
                    continue
                lines.append(f"done: {number}")
            if not lines:
                return "Error: nothing is done"
            return " ".join(lines)
    """,
    "one mock with two results": """
        def tool(source: str, target: str):
            if payments.charge(source) != "found":
                return "Error: no source"
            if payments.charge(target) != "found":
                return "Error: no target"
            return "moved it"
    """,
    "a process": """
        def tool(command: str):
            try:
                done = subprocess.run(command, capture_output=True, text=True, timeout=5)
            except subprocess.TimeoutExpired:
                return "Error: timed out"
            return done.stdout.strip()
    """,
    "an unpacked result": """
        def tool(name: str):
            receipt, status = payments.charge(name)
            if status == 402:
                return f"Error: refused {receipt.reason[:5]}"
            return "paid it"
    """,
    "text that is parsed": """
        def tool(fields: str, notify: bool):
            given = json.loads(fields)
            if not notify:
                return "Error: nobody is told"
            return f"set {len(given)} fields"
    """,
}


def test_a_refusal_did_nothing_and_a_success_did_its_deed(repository):
    repository.tools("""
        from payments import charge

        @server.tool
        def pay(order_id: str, amount: int):
            if amount < 0:
                return "Error: negative amount"
            charge(order_id, amount)
            return "paid"
    """)
    refused, paid = repository.close().snippet.split("\ndef ")
    assert "mock_charge.assert_not_called()" in refused and "return_value" not in refused + paid
    assert 'mock_charge.assert_any_call("order-1", 1)' in paid


def test_a_package_with_no_init_is_imported_as_the_other_tests_do(repository):
    (repository.root / "shop/__init__.py").unlink()
    repository.write("shop/mail/__init__.py", "")
    repository.write("tests/mail/test_other.py", "import shop.mail\ndef test_it():\n    assert shop.mail")
    repository.write(
        "shop/mail/tools.py",
        """
        from fastmcp import FastMCP

        @FastMCP("mail").tool
        def greet(name: str):
            return f"Hello, {name}"
        """,
    )
    suggestion = repository.close()
    assert suggestion.path == "tests/mail/test_tools.py" and "from shop.mail.tools import" in suggestion.text


def test_harder_ways_are_found(repository):
    header = "import dataclasses, json, subprocess\nimport payments\n"
    record = "@dataclasses.dataclass\nclass Task:\n    is_done: bool = False\n"
    tools = (
        dedent(each).replace("def tool", f"@server.tool\ndef tool_{n}")
        for n, each in enumerate(HARD_WAYS.values())
    )
    repository.tools(header + record + "".join(tools))
    for number, way in enumerate(HARD_WAYS):
        suggestion = repository.suggest(f"`tool_{number}`", limit=1)[0]
        assert suggestion.complete, f"{way}\n{suggestion.snippet}"
        repository.apply(suggestion)
    assert repository.run().returncode == 0
    assert not repository.analyse().findings


def test_a_tool_is_picked_from_its_factorys_list_though_the_line_is_long(repository):
    repository.tools("""
        def make_tools_for_the_front_desk():
            @server.tool
            def look_up_the_opening_hours_of_a_branch(city: str):
                return f"{city} opens at nine"
            return [look_up_the_opening_hours_of_a_branch]
    """)
    assert "= next(\n        each for each in " in repository.close().snippet


def test_a_field_that_holds_a_function_is_not_patched_on_its_class(repository):
    repository.tools("""
        import dataclasses
        from collections.abc import Callable

        @dataclasses.dataclass(frozen=True)
        class Desk:
            is_open: Callable = lambda: False

        DESK = Desk()

        @server.tool
        def greet():
            if DESK.is_open():
                return "Welcome in"
            return "Error: closed"
    """)
    assert "Desk.is_open" not in repository.suggest(limit=1)[0].snippet
