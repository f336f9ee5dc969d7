"""Records which file was being worked on when a fault of ours arose, so that only it need be left out."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def working_on(path: str) -> Iterator[None]:
    """Blames this file for any exception that leaves the block. The exception goes on as it was."""
    try:
        yield
    except Exception as error:
        files_at_fault(error).append(path)
        raise


def files_at_fault(error: Exception) -> list[str]:
    """Those of the `working_on` blocks that it passed through, innermost first."""
    paths: list[str] = vars(error).setdefault("files_at_fault", [])
    return paths
