"""Lines as Python and editors count them. `str.splitlines` also breaks at form feeds and U+2028."""


def unify_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_lines(text: str) -> list[str]:
    """Splits at LF, CR and CRLF. Text that ends in a line break has an empty last line, as in an editor."""
    return unify_newlines(text).split("\n")
