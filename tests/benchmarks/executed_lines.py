"""A pytest plugin: notes whether each test passed, and which lines under the root folder it ran."""

import json
import os
import sys
import threading
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = f"{Path.cwd()}/"
RESULTS = defaultdict(lambda: {"lines": set(), "problem": ""})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    lines = RESULTS[item.nodeid]["lines"]

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(ROOT):
            return None
        if event == "line":
            lines.add(f"{frame.f_code.co_filename.removeprefix(ROOT)}:{frame.f_lineno}")
        return trace

    sys.settrace(trace)
    threading.settrace(trace)
    try:
        return (yield)
    finally:
        sys.settrace(None)
        threading.settrace(None)


def pytest_runtest_logreport(report):
    if not report.passed:
        RESULTS[report.nodeid]["problem"] = report.longreprtext[-600:] or report.outcome


def pytest_collectreport(report):
    pytest_runtest_logreport(report)


def pytest_collection_modifyitems(items):
    wanted = json.loads(Path(os.environ["WANTED_TESTS"]).read_bytes())
    items[:] = [each for each in items if each.originalname in wanted[each.nodeid.partition("::")[0]]]


def pytest_sessionfinish():
    Path(os.environ["TEST_RESULTS"]).write_text(json.dumps(RESULTS, default=sorted))
