"""Wraps the parser of the host: the Python that runs evalgap."""

import ast
import warnings

TOO_DEEP = "This code nests too deeply to be parsed"


class Rejected(Exception):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line


def host_parse(text: str) -> ast.Module:
    """Raises Rejected, whatever is wrong with the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (RecursionError, MemoryError):
        raise Rejected(TOO_DEEP) from None
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise Rejected("Syntax error: a lone surrogate is not text", line) from None
    except SyntaxError as error:
        raise Rejected(f"Syntax error: {error.msg}", error.lineno or 1) from None
    except ValueError as error:
        raise Rejected(f"Syntax error: {error}") from None


def to_bytes(text: str) -> bytes:
    """Columns in `ast` count bytes, so text is rewritten as bytes."""
    return text.encode("utf-8", "surrogatepass")


def to_text(code: bytes | bytearray) -> str:
    return code.decode("utf-8", "surrogatepass")


def host_accepts(code: bytes) -> bool:
    try:
        host_parse(to_text(code))
    except Rejected:
        return False
    return True
