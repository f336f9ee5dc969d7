"""Runs work in a fork, so that no test sees what an earlier one left behind."""

import json
import os
import select
import signal
import sys
import time
import traceback
import warnings


def forked(work, timeout, error_log):
    """Returns what `work` returns, through JSON, or None if it dies or takes too long."""
    reader, writer = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        os.close(reader)
        _answer(work, writer, error_log)
    os.close(writer)
    data, deadline = b"", time.time() + timeout
    while not data.endswith(b"\n") and select.select([reader], [], [], max(0, deadline - time.time()))[0]:
        if not (more := os.read(reader, 1 << 20)):
            break
        data += more
    os.close(reader)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return json.loads(data) if data.endswith(b"\n") else None


def _answer(work, writer, error_log):
    try:
        me = os.getpid()
        data = json.dumps(work()).encode()
        if os.getpid() == me:  # A test may have forked too.
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(data + b"\n")
    except BaseException:
        with open(error_log, "a") as log:
            traceback.print_exc(file=log)
    finally:
        os._exit(0)
