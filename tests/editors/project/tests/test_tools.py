import pytest

from support.tools import refund


def test_refund():
    assert refund.invoke({"amount": 20}) == "refunded"


def test_refund_of_nothing():
    with pytest.raises(ValueError, match="positive"):
        refund.invoke({"amount": 0})
