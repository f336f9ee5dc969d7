"""Times the language server on a project, which it does not change. Linux only.

python tests/lsp/benchmark.py PROJECT [--edits N] [--also FILE ...]
"""

import argparse
import ast
import json
import os
import random
import statistics
import subprocess
import time
from collections import Counter
from functools import partial
from pathlib import Path

from pygls.uris import to_fs_path
from scripted_editor import EVALGAP


class Wire:
    """Bare JSON-RPC, so that a client's own decoding is not timed."""

    def __init__(self):
        self.process = subprocess.Popen([EVALGAP, "server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.diagnostics = {}
        self.results = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()

    def open(self, root):
        capabilities = {"experimental": {"evalgap": {"status": True}}}
        self.ask("initialize", {"processId": None, "rootUri": root.as_uri(), "capabilities": capabilities})
        self.send("initialized", {})

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self):
        length = int(self.process.stdout.readline().split()[1])
        while self.process.stdout.readline().strip():
            pass
        message = json.loads(self.process.stdout.read(length))
        match message.get("method"), message.get("params"):
            case "textDocument/publishDiagnostics", params:
                self.diagnostics[params["uri"]] = params["diagnostics"]
            case "evalgap/status", params:  # Follows the diagnostics of each result.
                assert not params["errors"], params["errors"]
                self.results += not params["scanning"]
        return message

    def ask(self, method, params):
        self.send(method, params, id=1)
        while (message := self.receive()).get("id") != 1:
            pass
        return message["result"]

    def wait_for_result(self, seen):
        while self.results == seen:
            self.receive()

    def status(self):
        """Seconds of CPU, and MiB in memory."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") >> 20


class Buffer:
    def __init__(self, wire, uri):
        self.wire, self.uri, self.version = wire, uri, 0
        self.path = Path(to_fs_path(uri))
        self.text = self.path.read_text(encoding="utf-8-sig")
        item = {"uri": uri, "languageId": "python", "version": 0, "text": self.text}
        wire.send("textDocument/didOpen", {"textDocument": item})
        wire.ask("evalgap/outline", {})

    def show(self, text):
        self.version += 1
        document = {"uri": self.uri, "version": self.version}
        self.wire.send(
            "textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]}
        )

    def edit(self, text):
        seen = self.wire.results
        self.show(text)
        self.wire.wait_for_result(seen)


def busiest_buffers(wire):
    """The hardest cases: the file with most gaps, and the evals that most gaps point to."""
    gaps = [gap for found in wire.diagnostics.values() for gap in found]
    cited = Counter(each["location"]["uri"] for gap in gaps for each in gap.get("relatedInformation", ()))
    uris = [max(wire.diagnostics, key=lambda uri: len(wire.diagnostics[uri]))]
    uris += [uri for uri, _ in cited.most_common() if uri.endswith(".py")][:1]
    return [Buffer(wire, uri) for uri in uris]


def at_the_top(text, number):
    """Everything in the file moves."""
    return "\n" * (number % 7) + f"typed = {number}\n{text}"


def new_function(text, number):
    """A copy of a function, which is a tool, a fixture or a test if the file has one."""
    functions = functions_in(text)
    likeliest = [each for each in functions if each.decorator_list or each.name.startswith("test")]
    function = random.Random(number).choice(likeliest or functions)
    function.name += f"_{number}"
    return f"{text}\n\n{ast.unparse(function)}\n"


def in_a_function(text, number):
    """Before the last statement of any function, so that every eval which enters it is followed again."""
    last = random.Random(number).choice(functions_in(text)).body[-1]
    lines = text.split("\n")
    lines.insert(last.lineno - 1, " " * last.col_offset + f"typed = {number}")
    return "\n".join(lines)


def functions_in(text):
    """Those at the top level and in classes, whose last statement starts a line."""
    body = ast.parse(text).body
    members = [each for node in body if isinstance(node, ast.ClassDef) for each in node.body]
    return [
        each
        for each in body + members
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        and each.body[-1].lineno > each.lineno
        and not getattr(each.body[-1], "decorator_list", None)
    ]


def time_edits(buffer, count):
    for kind in (at_the_top, new_function, in_a_function):
        times = []
        for number in range(count):
            times.append(timed(partial(buffer.edit, kind(buffer.text, number))))
            buffer.edit(buffer.text)
        report(f"  {kind.__name__.replace('_', ' ')}", times)


def timed(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def report(name, times):
    high = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(
        f"{name}: median {statistics.median(times):.1f} ms, p95 {high:.1f} ms, most {max(times):.0f} ms",
        flush=True,
    )


def time_requests(wire, tools):
    document = {"textDocument": {"uri": tools.uri}}
    for name in ("hover", "codeLens", "codeAction"):
        gap = wire.diagnostics[tools.uri][0]
        place = {"position": gap["range"]["start"], "range": gap["range"], "context": {"diagnostics": [gap]}}
        request = partial(wire.ask, f"textDocument/{name}", document | place)
        assert request()
        report(name, [timed(request) for _ in range(100)])
        times = []
        for number in range(10):
            seen = wire.results
            tools.show(in_a_function(tools.text, number))
            while wire.results == seen:
                times.append(timed(request))
                time.sleep(0.005)
        report(f"{name}, while an edit is analysed", times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--edits", type=int, default=20)
    parser.add_argument("--also", nargs="*", default=[], help="more files to edit, such as a conftest.py")
    options = parser.parse_args()
    root = options.project.resolve()

    start = time.perf_counter()
    with Wire() as wire:
        wire.open(root)
        print(f"start-up: {time.perf_counter() - start:.2f} s")
        wire.wait_for_result(0)
        print(f"first diagnostics: {time.perf_counter() - start:.2f} s, {wire.status()[1]} MiB")
        buffers = busiest_buffers(wire) + [Buffer(wire, (root / name).as_uri()) for name in options.also]
        for buffer in buffers:
            print(f"edits of {buffer.path.relative_to(root)} ({len(buffer.text.splitlines())} lines)")
            time_edits(buffer, options.edits)
            # The outline waits for every eval that those edits left to be read again.
            print(f"  the rest: {timed(partial(wire.ask, 'evalgap/outline', {})) / 1000:.1f} s", flush=True)
        time_requests(wire, buffers[0])
        wire.ask("evalgap/outline", {})
        before, _ = wire.status()
        time.sleep(10)
        print(f"idle for 10 s: {wire.status()[0] - before:.2f} s of CPU, {wire.status()[1]} MiB")


if __name__ == "__main__":
    main()
