"""The only eval of a `raise` lies past a limit. That may leave doubt, but never a finding."""

import pytest
from mutants import Memory

from evalgap.workspace import Workspace

APP = """\
from langchain_core.tools import tool

@tool
def refund(amount: int) -> str:
    if amount < 0:
        raise ValueError("negative")
    return "refunded"
"""
HEAD = "import pytest\nfrom app import refund\n"
REJECTS = "with pytest.raises(ValueError): refund.func(-1)"
HAPPY = f"{HEAD}def test_happy():\n    assert refund.func(1) == 'refunded'\n"
BUSY = "BUSY = [a for a in range(900) for b in range(900)]\n"
EITHER = """
    if amount >= 0:
        assert refund.func(amount) == "refunded"
    else:
        with pytest.raises(ValueError):
            refund.func(amount)
"""
FOR_EACH = f"{HEAD}@pytest.mark.parametrize('amount', {{}})\ndef test_it(amount):{EITHER}"
VIA_HELPER = (
    "import pytest\nfrom helper import run\ndef test_it():\n    with pytest.raises(ValueError): run()\n"
)
HELPER = "from app import refund\ndef run():\n    return refund.func(-1)\n"
ROW = '{{"input": "a", "expected_tool_calls": [{{"name": "refund", "args": {{"amount": {}}}}}]}}\n'

PAST = {
    "steps in the test": {"test_it.py": f"{HEAD}def test_it():\n    {BUSY}    {REJECTS}\n"},
    "steps in its module": {"test_it.py": f"{HEAD}{BUSY}def test_it():\n    {REJECTS}\n"},
    "steps in its class": {
        "test_it.py": f"{HEAD}class TestIt:\n    {BUSY}    def test_it(self):\n        {REJECTS}\n"
    },
    "steps in its parameters": {"test_it.py": FOR_EACH.format(f"[-1, *{BUSY.removeprefix('BUSY = ')}]")},
    "steps in a fixture": {
        "test_it.py": f"{HEAD}@pytest.fixture\ndef busy():\n    {BUSY}def test_it(busy):\n    {REJECTS}\n"
    },
    "steps in conftest.py": {
        "conftest.py": f"{HEAD}{BUSY}@pytest.fixture\ndef run():\n    return lambda: refund.func(-1)\n",
        "test_it.py": "import pytest\ndef test_it(run):\n    with pytest.raises(ValueError): run()\n",
    },
    "steps in a helper's module": {"helper.py": BUSY + HELPER, "test_it.py": VIA_HELPER},
    "the size of a helper": {"helper.py": HELPER + "#" * (17 << 20), "test_it.py": VIA_HELPER},
    "the size of the test": {"test_it.py": f"{HEAD}def test_it():\n    {REJECTS}\n" + "#" * (17 << 20)},
    "the depth of calls": {
        "helper.py": HELPER.replace("run", "f0")
        + "".join(f"def f{n + 1}():\n    return f{n}()\n" for n in range(60))
        + "run = f60\n",
        "test_it.py": VIA_HELPER,
    },
    "recursion": {
        "helper.py": f"{HEAD}def run(n=9):\n    return run(n - 1) if n else refund.func(-1)\n",
        "test_it.py": VIA_HELPER,
    },
    "parameters": {"test_it.py": FOR_EACH.format("range(500, -2, -1)")},
    "rounds of a for": {
        "test_it.py": f"{HEAD}def test_it():\n  for amount in range(1100, -2, -1):{EITHER}",
    },
    "rounds of a while": {
        "test_it.py": f"{HEAD}def test_it():\n  amount = 50\n  while amount > -1:\n    amount -= 1{EITHER}",
    },
    "rounds in a helper": {
        "helper.py": f"{HEAD}def run():\n    for n in range(200, -2, -1):\n        refund.func(n)\n",
        "test_it.py": VIA_HELPER,
    },
    "rows of a dataset": {"evals/cases.jsonl": "".join(map(ROW.format, range(500, -2, -1)))},
}


def gaps(files):
    analysis = Workspace(Memory({"app.py": APP, "test_happy.py": HAPPY, **files})).analyse()
    assert not any("which is a bug" in each.message for each in analysis.problems)
    return [each.message for each in analysis.findings]


def test_with_no_such_eval_there_is_a_finding():
    assert len(gaps({})) == 1


@pytest.mark.parametrize("limit", PAST)
def test_a_limit_never_makes_a_finding(limit):
    assert gaps(PAST[limit]) == []
