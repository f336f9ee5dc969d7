"""Runs one application under the real tracing libraries: `record.py APPLICATION FOLDER`.

It leaves each library's export in the folder, and `truth.json`: how often each function was entered and
left by each line, as Python itself reports it. The clients talk to a server on loopback.
"""

import json
import sys
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

APPLICATION, FOLDER = sys.argv[1], Path(sys.argv[2])
HERE = str(Path(__file__).parent)


def provider_for(name):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter(FOLDER / f"{name}.otlp.jsonl")))
    console = ConsoleSpanExporter(out=(FOLDER / f"{name}.console.json").open("w"))
    provider.add_span_processor(SimpleSpanProcessor(console))
    return provider


def serve(runs):
    """The address of a server that keeps the runs that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if size := int(self.headers.get("Content-Length", 0)):
                run = json.loads(self.rfile.read(size))
                runs[run["id"]] |= {key: value for key, value in run.items() if value is not None}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        do_PATCH = do_GET = do_POST

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def langfuse_observations(spans):
    """Its server is not run. This is its client's model of an observation, filled from the real spans."""
    from langfuse.api import ObservationV2

    for span in spans:
        fields = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
        yield ObservationV2(
            id=f"{span.context.span_id:016x}",
            trace_id=f"{span.context.trace_id:032x}",
            parent_observation_id=span.parent and f"{span.parent.span_id:016x}",
            start_time=span.start_time / 1e9,
            project_id="shop",
            type=fields["type"].upper(),
            name=span.name,
            metadata={key[9:]: value for key, value in fields.items() if key.startswith("metadata.")},
            **{key: fields.get(key) for key in ("input", "output", "level", "status_message")},
        )


def with_langgraph(run):
    from langchain_core.tracers import LangChainTracer
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from langsmith import Client
    from langsmith.schemas import Run
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    runs, sent = defaultdict(dict), InMemorySpanExporter()
    LangChainInstrumentor().instrument(tracer_provider=provider_for("openinference"))
    langsmith = Client(api_url=(address := serve(runs)), api_key="unused", auto_batch_tracing=False)
    keys = {"public_key": "unused", "secret_key": "unused", "base_url": address}
    langfuse = Langfuse(**keys, tracer_provider=provider_for("langfuse"), span_exporter=sent)
    run([LangChainTracer(client=langsmith), CallbackHandler()])
    langfuse.flush()
    lines = (Run(**each).model_dump_json() + "\n" for each in runs.values())
    (FOLDER / "langsmith.jsonl").write_text("".join(lines))
    observations = [each.dict() for each in langfuse_observations(sent.get_finished_spans())]
    page = {"data": observations, "meta": {"cursor": None}}
    (FOLDER / "langfuse.page.json").write_text(json.dumps(page, indent=2, default=str))


def with_openai_agents(run):
    from agents import add_trace_processor
    from agents.tracing.processors import BatchTraceProcessor
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    class ToFile:
        def export(self, items):
            with (FOLDER / "native.jsonl").open("a") as file:
                file.writelines(json.dumps(each.export()) + "\n" for each in items)

    # The instrumentor takes the place of the processor that would send to OpenAI.
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider_for("openinference"))
    add_trace_processor(own := BatchTraceProcessor(ToFile()))
    run([])
    own.force_flush()


def with_own_spans(run):
    trace.set_tracer_provider(provider_for("genai"))
    run([])


def main():
    exits = Counter()

    def note(frame, event, _):
        if event == "return" and frame.f_code.co_filename.startswith(HERE):
            exits[f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}:{frame.f_lineno}"] += 1

    def run(callbacks):
        application = import_module(APPLICATION)
        threading.setprofile(note)
        sys.setprofile(note)
        application.run(callbacks)
        sys.setprofile(None)

    globals().get(APPLICATION, with_own_spans)(run)
    (FOLDER / "truth.json").write_text(json.dumps(exits))


main()
