"""Reads a call from a span of OpenTelemetry or OpenAI Agents, a LangSmith run or a Langfuse observation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from evalgap.usage.calls import CallKind, Failure, RecordedCall
from evalgap.usage.json_stream import Record

_KINDS: Final = {
    **dict.fromkeys(("tool", "execute_tool", "function"), CallKind.TOOL),
    **dict.fromkeys(("chain", "span", "guardrail", "invoke_node"), CallKind.STEP),
    **dict.fromkeys(("agent", "invoke_agent"), CallKind.AGENT),
}
_ERROR_CODES: Final = (2, "2", "STATUS_CODE_ERROR", "ERROR")
_RESULTS: Final = (
    *("gen_ai.tool.call.result", "output.value", "langfuse.observation.output"),
    *("tool_response", "gcp.vertex.agent.tool_response"),
)


def reader_for(record: Record) -> Callable[[Record], RecordedCall | None] | None:
    """None if the record is no span. A reader gives None for a span that is no call, such as a model's."""
    if "spanId" in record or "span_id" in record or ("context" in record and "attributes" in record):
        return _opentelemetry
    if "run_type" in record:
        return _langsmith
    if "span_data" in record:
        return _openai_agents
    return _langfuse if "type" in record and ("traceId" in record or "trace_id" in record) else None


def _opentelemetry(span: Record) -> RecordedCall | None:
    """As OTLP has it, or as the SDK's console exporter prints it."""
    get, name = _attributes(span).get, span.get("name") or ""
    label = get("openinference.span.kind") or get("gen_ai.operation.name") or get("langfuse.observation.type")
    if name.startswith("invoke_node "):
        label, name = name.split(" ", 1)
    tool = get("gen_ai.tool.name") or get("tool.name")
    if (kind := _KINDS.get(label.lower()) if label else tool and CallKind.TOOL) is None:
        return None
    agent = get("gen_ai.agent.name") or get("agent.name") or ""
    arguments = (
        get("gen_ai.tool.call.arguments")
        or get("input.value")
        or get("langfuse.observation.input")
        or get("tool_arguments")
        or get("gcp.vertex.agent.tool_call_args")
    )
    for key in _RESULTS:
        if (result := get(key)) is not None:
            break
    if kind is CallKind.TOOL and (target := get("gen_ai.transfer.target.name")):
        kind, name = CallKind.HANDOFF, target
    elif kind is CallKind.TOOL and not tool and name.startswith("handoff to "):
        kind, name, agent = CallKind.HANDOFF, name.removeprefix("handoff to "), arguments or ""
    elif kind is CallKind.TOOL:
        name = tool or name.removeprefix("execute_tool ")
    elif kind is CallKind.AGENT:
        name = agent or name.removeprefix("invoke_agent ")
    ids = span.get("context") or span
    return RecordedCall(
        kind,
        name,
        ids.get("traceId") or ids.get("trace_id"),
        ids.get("spanId") or ids.get("span_id"),
        span.get("parentSpanId") or span.get("parent_span_id") or span.get("parent_id"),
        arguments,
        result,
        _span_failure(span, get),
        agent,
    )


def _span_failure(span: Record, get: Callable[[str], Any]) -> Failure | None:
    if deferral := get("pydantic_ai.tool.deferral.name"):
        return Failure.of("", deferral)
    status = span.get("status") or span  # A table of spans has it among the columns.
    code = status.get("code") or status.get("status_code") or status.get("otel_status_code")
    has_failed = code in _ERROR_CODES or get("error.type")
    message = status.get("status_message") or status.get("message") or status.get("description")
    for event in span.get("events") or ():
        if event.get("name") == "exception":
            fields = _attributes(event)
            raised = Failure.of(fields.get("exception.message") or message, fields.get("exception.type"))
            # An exception that was noted and handled is no way out. A pause is one, though it is no error.
            if has_failed or raised.is_pause or raised.exception == "ParentCommand":
                return raised
    level = get("langfuse.observation.level")
    if level and (noted := _langfuse_failure(level, get("langfuse.observation.status_message"))):
        return noted
    return Failure.of(message, get("error.type")) if has_failed else None


def _attributes(holder: Record) -> Record:
    given = holder.get("attributes") or {}
    if type(given) is dict:
        return given
    return {
        each["key"]: value["stringValue"] if "stringValue" in value else _any_value(value)
        for each in given
        if (value := each.get("value"))
    }


def _any_value(value: Record) -> Any:
    for name, inner in value.items():
        if name.startswith("kvlist"):
            return _attributes({"attributes": inner.get("values")})
        if name.startswith("array"):
            return [_any_value(each) for each in inner.get("values") or ()]
        return int(inner) if name.startswith("int") else inner
    return None


def _langsmith(run: Record) -> RecordedCall | None:
    if (kind := _KINDS.get(str(run["run_type"]).lower())) is None:
        return None
    metadata = run.get("metadata") or (run.get("extra") or {}).get("metadata") or {}
    return RecordedCall(
        kind,
        run.get("name") or "",
        None,  # A query may leave it out, and a run's own id is unique.
        run.get("id"),
        run.get("parent_run_id") or (run.get("parent_run_ids") or [None])[-1],
        run.get("inputs"),
        run.get("outputs"),
        Failure.of(run["error"]) if run.get("error") else None,
        metadata.get("lc_agent_name") or "",
    )


def _langfuse(observation: Record) -> RecordedCall | None:
    get = observation.get
    if (kind := _KINDS.get(str(observation["type"]).lower())) is None:
        return None
    return RecordedCall(
        kind,
        get("name") or "",
        get("traceId") or get("trace_id"),
        get("id"),
        get("parentObservationId") or get("parent_observation_id"),
        get("input"),
        get("output"),
        _langfuse_failure(get("level"), get("statusMessage") or get("status_message")),
    )


def _langfuse_failure(level: str | None, message: str | None) -> Failure | None:
    """Its LangChain handler keeps only the text of a pause, or of a command for the parent graph."""
    if message and message.startswith(("(Interrupt(", "[Interrupt(", "Command(")):
        return Failure("ParentCommand" if message.startswith("Command") else "GraphInterrupt", message)
    return Failure.of(message) if level == "ERROR" else None


def _openai_agents(span: Record) -> RecordedCall | None:
    data, error = span["span_data"], span.get("error")
    ids = span.get("trace_id"), span.get("id"), span.get("parent_id")
    if data.get("type") == "handoff":
        return RecordedCall(
            CallKind.HANDOFF, data.get("to_agent") or "", *ids, agent=data.get("from_agent") or ""
        )
    if (kind := _KINDS.get(data.get("type"))) is None:
        return None
    failure = (
        Failure("", str((error.get("data") or {}).get("error") or error.get("message"))) if error else None
    )
    values = data.get("input"), data.get("output")
    return RecordedCall(
        kind, data.get("name") or "", *ids, *values, failure, has_tripped=data.get("triggered")
    )
