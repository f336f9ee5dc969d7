"""Exports are read however they were saved, and a bad line costs only itself."""

import gzip
import json
import random
import tracemalloc

import pytest
from spans import genai, langfuse, langsmith, lines, otlp

from evalgap.usage import json_stream
from evalgap.usage.exports import Export

NAMES = [f"tool_{number}" for number in range(30)]
SPANS = [genai(name, {"text": 'é "}]\n{'}) for name in NAMES]
RUNS = [langsmith(name, {"data": [{"run_type": "tool"}]}) for name in NAMES]
OBSERVATIONS = [langfuse(name) for name in NAMES]
LAYOUTS = {
    "otlp lines": lines(otlp(*SPANS[:20]), otlp(*SPANS[20:])),
    "otlp object": json.dumps(otlp(*SPANS), indent=2),
    "tempo": json.dumps({"batches": otlp(*SPANS)["resourceSpans"]}),
    "printed one after another": "".join(json.dumps(each, indent=4) + "\n" for each in SPANS),
    "lines": "\n" + lines(*RUNS).replace("\n", "\n\n").rstrip(),
    "array": json.dumps(RUNS),
    "pretty array": json.dumps(RUNS, indent="\t"),
    "nested runs": json.dumps({"child_runs": RUNS[1:], **RUNS[0]}),
    "page of runs": json.dumps({"runs": RUNS, "cursors": {"next": None}}, indent=1),
    "pages": "".join(json.dumps({"data": OBSERVATIONS[n : n + 10], "meta": {}}) for n in (0, 10, 20)),
    "trace": json.dumps([{"id": "1", "name": "chat", "observations": OBSERVATIONS}], ensure_ascii=False),
    "joined files with marks": "\ufeff" + lines(*RUNS[:5]) + "\ufeff" + lines(*RUNS[5:]),
}


@pytest.fixture(params=[json_stream.WINDOW, 150], ids=["whole", "streamed"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", request.param)

    def read(data):
        (path := tmp_path / "export").write_bytes(data if isinstance(data, bytes) else data.encode())
        export = Export(path)
        return sorted(call.name for _, call in export.calls()), [each.line for each in export.problems]

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(read, layout):
    assert read(LAYOUTS[layout]) == (sorted(NAMES), [])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("app", "café").encode("cp1252"),
        lambda text: gzip.compress(text[:99].encode("utf-8-sig")) + gzip.compress(text[99:].encode()),
    ],
)
def test_encoding(read, saved):
    assert read(saved(LAYOUTS["otlp lines"])) == (sorted(NAMES), [])


def test_a_line_cut_off_anywhere_costs_only_itself(read):
    first, second, *rest = lines(*RUNS[:4]).splitlines(keepends=True)
    for length in range(1, len(second) - 1):
        names, bad = read(f"{first}{second[:length]}\n{''.join(rest)}")
        assert (names, bad) == (["tool_0", "tool_2", "tool_3"], [2]), second[:length]


def test_a_batch_cut_off_anywhere_costs_only_its_rest(read):
    first, second = lines(otlp(*SPANS[:2]), otlp(*SPANS[2:4])).splitlines(keepends=True)
    for length in range(1, len(first) - 1, 3):
        names, bad = read(f"{first[:length]}\n{second}{lines(otlp(SPANS[4]))}")
        assert (names[-3:], bad) == (NAMES[2:5], [1]), first[:length]


@pytest.mark.parametrize(
    "bad",
    [
        "WARNING exporter is slow",
        "[12:00:01] started",
        "null",
        '{"a": ' + "[" * 100_000,
        '{"a": ' + "9" * 10_000 + "}",
        '{"spanId": "1", "attributes": [1]}',
        '{"run_type": "tool", "name": ["refund"]}',
        "{'run_type': 'tool'}",
    ],
    ids=lambda text: text[:20],
)
def test_bad_line(read, bad):
    assert read(f"{lines(RUNS[0])}{bad}\n{lines(RUNS[1])}") == (NAMES[:2], [2])


def test_a_bad_record_in_a_pretty_page_costs_only_itself(read):
    text = json.dumps({"data": RUNS[:3], "meta": {"page": 1}}, indent=2).replace('"tool_1"', "oops")
    assert read(text) == (["tool_0", "tool_2"], [text[: text.index("oops")].count("\n") + 1])


def test_a_download_that_was_cut_off(read):
    text = json.dumps(RUNS)
    assert read(text[: text.index("tool_3")]) == (NAMES[:3], [1])
    assert read(text[:-1]) == (sorted(NAMES), [1])
    names, bad = read(gzip.compress(lines(*RUNS).encode())[:-8])
    assert (names, len(bad)) == (sorted(NAMES), 1)


def test_a_value_past_the_limit_costs_only_its_record(read, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE", 2 * json_stream.WINDOW)
    huge = langsmith("huge", result="x" * 6 * json_stream.WINDOW)
    assert read(lines(RUNS[0], huge, RUNS[1])) == (NAMES[:2], [2])


def test_no_damage_crashes_or_hangs(read):
    choose = random.Random(0)
    for _ in range(150):
        text = choose.choice([*LAYOUTS.values()])[:3000]
        at = choose.randrange(len(text))
        names, _ = read(
            text[:at] + choose.choice(['"', "{", "}", "[", "]", "\n", "\\", ":"]) + text[at + 2 :]
        )
        assert len(names) == len(set(names))


def test_one_large_array_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 10_000)
    (path := tmp_path / "export").write_text(json.dumps(otlp(*SPANS * 200)))
    tracemalloc.start()
    calls = sum(1 for _ in Export(path).calls())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert calls == 6000 and peak < path.stat().st_size / 4
