import pytest

TOOLS = '''\
from langchain_core.tools import tool


@tool
def refund(amount: int) -> str:
    """Refund an order, in €."""
    if amount <= 0:
        raise ValueError("amount must be positive")
    return f"refunded {amount} €"


@tool
def lookup(order: str) -> str:
    """Look an order up."""
    return "found"


@tool
def cancel(order: str) -> str:
    """Cancel an order."""
    return "cancelled"
'''
SHOP = {
    "evalgap.toml": 'exclude = ["old/"]\n',
    "old/tools.py": TOOLS,
    "shop/tools.py": TOOLS,
    "tests/test_tools.py": """\
from shop.tools import refund


def test_refund():
    assert refund.invoke({"amount": 5}) == "refunded 5 €"
""",
    "evals/cases.jsonl": '{"input": "where is it?", "expected_tools": ["lookup"]}\n',
}


class Shop:
    """`refund` is tested but for its `raise`, a dataset expects `lookup`, and nothing reaches `cancel`."""

    files = SHOP

    def __init__(self, root):
        self.root = root
        self.write(SHOP)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path.resolve() / "shop")
