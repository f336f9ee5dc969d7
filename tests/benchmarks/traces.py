"""Measures `evalgap import-traces` on a million spans: `python tests/benchmarks/traces.py [LAYOUT...]`.

Every span is a call of a tool with three outcomes, which is the most work that a span can be. It prints the
command's CPU time and peak memory, and fails if a count is wrong or a target is missed. Linux only.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_SECONDS, MAX_MIB = 30, 200
SHOP = """\
from langchain_core.tools import tool

@tool
def refund(order_id: str, amount: float) -> str:
    "Refund an order."
    if amount <= 0:
        raise ValueError("The amount must be positive")
    if amount > 500:
        return f"Order {order_id} needs a manager"
    return f"Refunded {amount} for {order_id}"
"""


def calls(count):
    """Of each hundred, one fails and nine need a manager."""
    bits = random.Random(0).getrandbits
    for number in range(count):
        order, amount = f"A{number}", number % 100 * 5.55
        result = f"Order {order} needs a manager" if amount > 500 else f"Refunded {amount} for {order}"
        ids = f"{bits(128):032x}", f"{bits(64):016x}", f"{bits(64):016x}"
        yield ids, {"order_id": order, "amount": amount}, result if amount else None


def span(ids, arguments, result):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "refund",
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }
    return {
        **dict(zip(("traceId", "spanId", "parentSpanId"), ids, strict=True)),
        "name": "execute_tool refund",
        "kind": 1,
        "startTimeUnixNano": "1798000000000000000",
        "endTimeUnixNano": "1798000000100000000",
        "attributes": [
            {"key": key, "value": {"stringValue": text}} for key, text in attributes.items() if text
        ],
        "status": {} if result else {"code": 2, "message": "ValueError: The amount must be positive"},
    }


def run(ids, arguments, result):
    error = None if result else "ValueError('The amount must be positive')"
    fields = {"name": "refund", "run_type": "tool", "inputs": arguments, "outputs": {"output": result}}
    return {"id": ids[0], "parent_run_id": ids[2], **fields, "error": error}


OTLP = '{"resourceSpans":[{"resource":{},"scopeSpans":[{"scope":{"name":"shop"},"spans":[', "]}]}]}\n"
LAYOUTS = {
    # A record, what stands around a batch of them, and the size of a batch.
    "otlp": (span, OTLP, 512),
    "otlp-span-per-line": (span, OTLP, 1),
    "otlp-one-object": (span, OTLP, None),
    "langsmith-lines": (run, ("", "\n"), 1),
    "langsmith-array": (run, ("[", "]"), None),
}


def write(path, layout, count):
    record, (opening, closing), size = LAYOUTS[layout]
    with path.open("w") as file:
        for number, call in enumerate(calls(count)):
            is_first = number % (size or count) == 0
            file.write((closing if number else "") + opening if is_first else ",")
            file.write(json.dumps(record(*call), separators=(",", ":")))
        file.write(closing)


def measure(layout, count):
    with tempfile.TemporaryDirectory() as folder:
        root, export = Path(folder, "shop"), Path(folder, "export.json")
        root.mkdir()
        (root / "shop.py").write_text(SHOP)
        write(export, layout, count)
        evalgap = [sys.executable, "-m", "evalgap_server"]
        process = subprocess.Popen(
            [*evalgap, "import-traces", "--root", root, export], stdout=subprocess.DEVNULL
        )
        _, _, used = os.wait4(process.pid, 0)
        report = json.loads(subprocess.check_output([*evalgap, "behaviors", "--root", root, "--json"]))
        counts = [each.get("usage", {}).get("calls") for each in report["behaviors"]]
        seconds, mib = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
        state = (root / ".evalgap/usage/calls.db").stat().st_size
        sizes = f"export {export.stat().st_size >> 20} MiB, state {state >> 20} MiB"
        print(f"{layout:20} {seconds:5.1f} s CPU {mib:4.0f} MiB  {sizes}  counts {counts}", flush=True)
    return (
        counts == [count * share // 100 for share in (100, 1, 9, 90)]
        and seconds < MAX_SECONDS
        and mib < MAX_MIB
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", metavar="LAYOUT", help=", ".join(LAYOUTS))
    parser.add_argument("--spans", type=int, default=1_000_000, help="a multiple of 100")
    options = parser.parse_args()
    results = [measure(each, options.spans) for each in options.layouts or LAYOUTS]
    sys.exit(not all(results))
