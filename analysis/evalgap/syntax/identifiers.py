"""Splits identifiers into their words."""

import re


def split_camel_case(name: str) -> str:
    """`refund Order` for `refundOrder`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
