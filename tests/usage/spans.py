"""Spans in each format, shaped as the real libraries emit them, and a project to import them into."""

import json
from itertools import count
from textwrap import dedent

from evalgap.files import Disk
from evalgap.usage import Usage
from evalgap.usage.importing import import_exports
from evalgap.workspace import Workspace

_ids = count(1)


def as_text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def attributes(fields):
    return [{"key": key, "value": {"stringValue": as_text(v)}} for key, v in fields.items() if v is not None]


def span(name, fields, error=None, parent=""):
    made = {"traceId": "ab" * 16, "spanId": f"{next(_ids):016x}", "parentSpanId": parent, "name": name}
    made |= {"attributes": attributes(fields), "status": {"code": 2} if error else {}}
    if error:
        kind, _, message = error.partition(": ")
        details = attributes({"exception.type": kind, "exception.message": message})
        made["events"] = [{"name": "exception", "attributes": details}]
    return made


def otlp(*spans):
    return {
        "resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "app"}, "spans": [*spans]}]}]
    }


def genai(name, arguments=None, result=None, error=None, agent=None, parent=""):
    fields = {"operation.name": "execute_tool", "tool.name": name, "agent.name": agent}
    fields |= {"tool.call.arguments": arguments, "tool.call.result": result}
    return span(f"execute_tool {name}", {f"gen_ai.{key}": v for key, v in fields.items()}, error, parent)


def tool_message(result):
    return {"content": as_text(result), "type": "tool", "tool_call_id": "1", "status": "success"}


def openinference(name, arguments=None, result=None, error=None, kind="TOOL"):
    if kind == "TOOL" and result is not None:
        result = {"type": "tool", "data": tool_message(result)}
    fields = {"openinference.span.kind": kind, "input.value": arguments, "output.value": result}
    return span(name, fields | {"tool.name": name if kind == "TOOL" else None}, error)


def console(name, arguments=None, result=None, error=None):
    made = genai(name, arguments, result)
    return {
        "name": made["name"],
        "context": {"trace_id": f"0x{made['traceId']}", "span_id": f"0x{made['spanId']}"},
        "status": {"status_code": "ERROR", "description": error} if error else {"status_code": "UNSET"},
        "attributes": {each["key"]: each["value"]["stringValue"] for each in made["attributes"]},
    }


def langsmith(name, arguments=None, result=None, error=None, kind="tool"):
    if error:
        error = "{}({!r})Traceback (most recent call last):\n".format(*error.split(": ", 1))
    if result is not None and (kind == "tool" or not isinstance(result, dict)):
        result = {"output": tool_message(result) if kind == "tool" else result}
    made = {"id": f"01a2e169-91f4-7154-834d-{next(_ids):012x}", "name": name, "run_type": kind}
    return made | {"inputs": arguments or {}, "outputs": result or {}, "error": error}


def langfuse(name, arguments=None, result=None, error=None):
    made = {"id": f"{next(_ids):016x}", "traceId": "ab" * 16, "type": "TOOL", "name": name}
    made |= {"input": as_text(arguments), "output": None if result is None else as_text(tool_message(result))}
    return made | {
        "level": "ERROR" if error else "DEFAULT",
        "statusMessage": error and error.split(": ", 1)[1],
    }


def openai_agents(name, arguments=None, result=None, error=None):
    output = "An error occurred while running the tool." if error else str(result)
    redacted = {"error": "Tool execution failed. Error details are redacted."}
    return {
        "object": "trace.span",
        "id": f"span_{next(_ids)}",
        "trace_id": "trace_1",
        "span_data": {"type": "function", "name": name, "input": as_text(arguments), "output": output},
        "error": error and {"message": "Error running tool (non-fatal)", "data": redacted},
    }


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


class App:
    def __init__(self, folder, source):
        self.root, self.export = folder / "app", folder / "traces.jsonl"
        self.root.mkdir()
        self.workspace = Workspace(Disk(self.root))
        self.write(source)

    def write(self, source, name="app.py"):
        (self.root / name).write_text(dedent(source))
        self.workspace.refresh()
        self.analysis = self.workspace.analyse()

    def load(self, *records):
        self.export.write_text(lines(*records))
        return self.load_files(self.export)

    def load_files(self, *paths):
        self.read = import_exports(self.root, self.analysis, self.workspace.catalog, paths)
        return self.counts

    @property
    def tally(self):
        return Usage(self.root).tally(self.analysis)

    @property
    def counts(self):
        """By the comment on a behaviour's line, or else by its subject."""
        found = {}
        for key, calls in self.tally.behaviors.items():
            behavior = self.analysis.behaviors[key]
            line = (self.root / behavior.span.path).read_text().splitlines()[behavior.span.line - 1]
            name = line.partition("  # ")[2] or behavior.subject
            found[f"{name} {behavior.action}" if behavior.type in ("handoff", "route") else name] = calls
        return found
