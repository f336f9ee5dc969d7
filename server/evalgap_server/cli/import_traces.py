"""`evalgap import-traces`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from evalgap.model import Analysis, EvalgapError
from evalgap.usage.attaching import Tally
from evalgap.usage.exports import Export
from evalgap.usage.importing import NO_SPANS, forget_exports, import_exports, imported_files
from evalgap_server.cli.console import complain, emit, progress, styler_for
from evalgap_server.cli.opening import locate, open_report
from evalgap_server.reports import as_json
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import count

_ROWS = 15


def import_traces(options: Namespace) -> None:
    files: list[Path] = options.files
    if not files and not options.forget and not imported_files(locate(options)[0]):
        raise EvalgapError("No traces are imported yet. Name a file: `evalgap import-traces traces.jsonl`.")
    for path in () if options.forget else files:
        if path.is_dir():
            raise EvalgapError(f"{path} is a folder. Name the files in it.")
        if not path.exists():
            raise EvalgapError(f"{path}: no such file")
    project, exports, before = open_report(options).project, [], 0
    root, analysis = project.root, project.analysis
    with suppress(EvalgapError):  # Forgetting is the remedy for a damaged store.
        before = project.usage.tally(analysis).total
    if options.forget:
        forget_exports(root, files)
    elif files:
        with progress(True) as show:
            exports = import_exports(root, analysis, project.workspace.catalog, files, show)
    for export in exports:
        _complain_about(export)
    tally, stored, styler = project.usage.tally(analysis), imported_files(root), styler_for(root)
    new = max(tally.total - before, 0)
    if options.json:
        emit(as_json.dumps(_summary(exports, tally, new, stored)))
        return
    if exports:
        spans = count(sum(each.spans for each in exports), "span")
        emit(f"Read {spans} from {count(len(exports), 'file')}: {count(new, 'new call')}.")
    elif options.forget:
        emit(f"Forgot {count(max(before - tally.total, 0), 'call')}.")
    else:
        emit(*styler.table([("File", "Imported"), *((str(path), at[:10]) for path, at in stored.items())]))
    if stored:
        emit(*_lines(analysis, tally, styler))


def _complain_about(export: Export) -> None:
    if not export.spans:
        complain(f"{export.path}: {NO_SPANS}")
        return
    for problem in export.problems:
        complain(str(problem))
    if unlisted := export.bad_lines - len(export.problems):
        complain(f"{export.path}: {count(unlisted, 'more bad line')}.")


def _summary(
    exports: Sequence[Export], tally: Tally, new: int, stored: Mapping[Path, str]
) -> dict[str, object]:
    return {
        "spans_read": sum(each.spans for each in exports),
        "bad_lines": sum(each.bad_lines for each in exports),
        "new_calls": new,
        "calls": tally.total,
        "untied_calls": tally.untied,
        "unknown_tools": [
            {"name": name or None, "calls": n} for name, n in tally.unknown_tools.most_common()
        ],
        "files": [{"path": str(path), "imported_at": at} for path, at in stored.items()],
        "problems": [as_json.problem(each) for export in exports for each in export.problems],
    }


def _lines(analysis: Analysis, tally: Tally, styler: Styler) -> Iterator[str]:
    used = [(analysis.behaviors[key], calls) for key, calls in tally.behaviors.most_common()]
    with_outcomes = {each.unit_id for each in analysis.behaviors.values() if not each.is_invocation}
    rows = []
    for head, calls in (each for each in used if not each[0].is_outcome):
        fitted = sum(n for each, n in used if each.unit_id == head.id and each is not head)
        outcomes = f"{min(fitted, calls):,}" if head.id in with_outcomes else ""
        rows.append((f"{calls:,}", outcomes, f"{head.subject} {head.description}", str(head.anchor)))
    yield from _table(("Calls", "Outcome known", "Behaviour", "Place"), rows, styler)
    unknown = [(f"{n:,}", name or "(other names)") for name, n in tally.unknown_tools.most_common()]
    yield from _table(("Calls", "Tool that the code lacks"), unknown, styler, limit=None)
    yield ""
    if {row[1] for row in rows} - {""} == {"0"}:
        yield "No call fits an outcome. Does your tracer record arguments and results?"
    if tally.untied:
        yield f"{count(tally.untied, 'call')} could not be tied to one behaviour."
    if rows:
        yield f"{count(tally.total, 'call')} in all. `evalgap scan` now puts the most used gaps first."
    else:
        yield "No call is of a tool, step or handoff that was found here. `evalgap behaviors` lists those."


def _table(
    heading: Sequence[str], rows: Sequence[Sequence[str]], styler: Styler, limit: int | None = _ROWS
) -> Iterator[str]:
    if rows:
        yield ""
        yield from styler.table([heading, *rows[:limit]])
    if limit and len(rows) > limit:
        yield styler(f"... and {len(rows) - limit:,} more. `evalgap behaviors --json` has each count.", "dim")
