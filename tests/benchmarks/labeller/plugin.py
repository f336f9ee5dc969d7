"""The pytest plugin that runs inside the sandbox, in the package's own virtualenv."""

import asyncio
import gc
import inspect
import json
import os
import re
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from labeller.forking import forked
from labeller.judge import Judge
from labeller.probe import Probe, unit_key

JOB = json.loads(Path(os.environ["LABEL_JOB"]).read_bytes())
NEVER_RUN = re.compile(r"169\.254\.|metadata\.google|\bpkill\b|\bkillall\b")
# Tests that close made-up low descriptors must not hit pytest's.
DECOYS = [os.open(os.devnull, os.O_RDONLY) for _ in range(130)]

probe = Probe(JOB["sites"])
probe.install(JOB["root"])
incomplete_files, dropped, errors = set(), [], []
finished_by_fixture = defaultdict(set)

if JOB["max_sleep"]:
    full_sleep = asyncio.sleep

    async def short_sleep(delay, result=None):
        return await full_sleep(min(delay, JOB["max_sleep"]), result)

    asyncio.sleep = short_sleep


def file_of(node):
    return node.nodeid.partition("::")[0]


def pytest_collectreport(report):
    if not report.passed:
        incomplete_files.add(file_of(report))
        print("not collected:", report.nodeid, str(report.longrepr)[-200:])


def pytest_collection_modifyitems(config, items):
    """Tests that name a metadata address or kill by name are not run, sandbox or no."""
    paths = {item.path for item in items}
    risky = {path for path in paths if path.is_file() and NEVER_RUN.search(path.read_text(errors="replace"))}
    dropped.extend(item for item in items if item.path in risky and NEVER_RUN.search(text_of(item)))
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def text_of(item):
    try:
        return item.nodeid + inspect.getsource(item.function)
    except Exception:
        return item.nodeid


def pytest_deselected(items):
    incomplete_files.update(map(file_of, items))


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef):
    """What a shared fixture runs counts for every test that uses it."""
    if fixturedef.scope == "function":
        yield
        return
    before, probe.finished = probe.finished, set()
    yield
    finished_by_fixture[fixturedef.argname, fixturedef.baseid] |= probe.finished
    probe.finished |= before


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    yield
    if call.excinfo:  # unittest fills this in late.
        errors.append(call.excinfo.value)


def is_failed_check(error, depth=0):
    """Whether an assertion of the tests or of a test library failed, and not one of the code under test."""
    if depth > 4:
        return False
    if isinstance(error, pytest.fail.Exception):
        return "Timeout" not in str(error)
    if isinstance(error, AssertionError):
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        file = trace.tb_frame.f_code.co_filename if trace else "test"
        return bool(re.search(r"test|mock|snapshot", file.replace(JOB["root"], "")))
    return any(is_failed_check(inner, depth + 1) for inner in getattr(error, "exceptions", ()))


def run_test(item, following=None):
    probe.entered, probe.finished = set(), set()
    errors.clear()
    start = time.time()
    outcomes = {report.outcome for report in runtestprotocol(item, log=False, nextitem=following)}
    for (name, base), finished in finished_by_fixture.items():
        if name in item.fixturenames and item.nodeid.startswith(base):
            probe.entered |= finished
            probe.finished |= finished
    return {
        "name": item.nodeid,
        "outcome": next((outcome for outcome in ("failed", "skipped") if outcome in outcomes), "passed"),
        "entered": sorted(probe.entered),
        "finished": sorted(probe.finished),
        "seconds": time.time() - start,
        "changed": probe.changed,
        "asserted": any(map(is_failed_check, errors)),
        "error": type(errors[0]).__name__ if errors else None,
    }


def run_suite(items):
    results = [run_test(item, following) for item, following in zip(items, [*items[1:], None], strict=False)]
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    libraries = [
        name for name, file in files.items() if "/lib/python" in str(file) and "__main__" not in name
    ]
    return results, libraries, {unit: sorted(seen, key=str) for unit, seen in probe.routes_seen.items()}


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    items, sites = session.items, JOB["sites"]

    def run_alone(test, index, mode, timeout):
        def work():
            probe.mutant, probe.mode, probe.changed = index, mode, False
            return run_test(items[test])

        return forked(work, timeout, JOB["log"])

    baseline = forked(lambda: run_suite(items), JOB["baseline_timeout"], JOB["log"])
    if baseline is None:
        pytest.exit("the suite died or took too long")
    results, libraries, routes_seen = baseline
    for site in sites:
        site["routes"] += routes_seen.get(unit_key(site), [])
    for name in libraries:  # Pays for lazy imports once, and not in every fork.
        with suppress(BaseException):
            __import__(name)
    gc.collect()
    gc.freeze()

    # A test may have failed only because of the order.
    failed = [
        test for test, each in enumerate(results) if each["outcome"] == "failed" and each["seconds"] < 2
    ]
    for test in failed[:60]:
        if (alone := run_alone(test, None, None, 25)) and alone["outcome"] == "passed":
            results[test] = alone
    for item, result in zip(items, results, strict=True):
        if result["outcome"] != "passed":
            incomplete_files.add(file_of(item))
            print(result["outcome"], item.nodeid, result["error"])

    judge = Judge(results, run_alone, set(probe.entered), JOB["deadline"])
    verdicts = []
    for index, site in enumerate(sites):
        label, reason, tests = judge.label(index, site)
        names = [items[test].nodeid for test in tests[:1]]
        verdicts.append({"label": label, "reason": reason, "tests": names, "run": bool(judge.entered[index])})
    outcomes = Counter(result["outcome"] for result in results)
    summary = {
        "verdicts": verdicts,
        "tests": {outcome: outcomes[outcome] for outcome in ("passed", "failed", "skipped")},
        "collected_files": sorted(set(map(file_of, items))),
        "incomplete_files": sorted(incomplete_files),
        "dropped": [item.nodeid for item in dropped],
    }
    Path(JOB["result"]).write_text(json.dumps(summary))
    sys.stdout.flush()
    os._exit(0)
