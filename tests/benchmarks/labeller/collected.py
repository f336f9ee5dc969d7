"""A pytest plug-in that writes down the test functions that a run would run."""

import json
import os
from pathlib import Path

failed = []


def pytest_collectreport(report):
    if not report.passed:
        failed.append(report.nodeid)


def is_off(item):
    expects_failure = any(
        not (mark.args or "condition" in mark.kwargs) for mark in item.iter_markers("xfail")
    )
    return expects_failure or item.get_closest_marker("skip") or getattr(item.obj, "__unittest_skip__", False)


def pytest_collection_finish(session):
    items = [item for item in session.items if hasattr(item, "obj")]
    running, off = (
        [item.nodeid.partition("[")[0] for item in items if bool(is_off(item)) is flag]
        for flag in (False, True)
    )
    Path(os.environ["COLLECTED"]).write_text(json.dumps({"running": running, "off": off, "failed": failed}))
