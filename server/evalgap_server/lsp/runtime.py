"""Tunes Python so that a large result does not hold requests up."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evalgap.runtime import keep_all, leave_old_objects_to_collector


@contextmanager
def tuned() -> Iterator[None]:
    # At the default 5 ms, a request loses the interpreter to a busy worker for that long, many times over.
    sys.setswitchinterval(0.0005)
    # The engine recurses deeply, and on some systems a thread's stack is small.
    threading.stack_size(64 << 20)
    leave_old_objects_to_collector()
    yield
    keep_all()  # Spares a full collection on the way out.
