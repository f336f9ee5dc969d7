"""Takes the comments out of code without parsing it."""

import re
from typing import Final

# A string need not be closed, so that no input makes the search go back.
_STRINGS: Final = "|".join(
    rf"{quote * 3}(?:[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+(?:{quote * 3})?"
    rf"|{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}?"
    for quote in "\"'"
)
# A `#` that follows no space may be in a string inside an f-string, so it stays.
_CODE: Final = re.compile(rf"""((?:[^"'#]++|{_STRINGS}|(?<=\S)#)*+)[^\n]*""", re.DOTALL)


def without_comments(code: str) -> str:
    """Every line keeps its place."""
    return "".join(_CODE.findall(code)) if "#" in code else code
