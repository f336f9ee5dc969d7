"""Every command and option. argparse, because importing typer would add a third to a small scan."""

from argparse import REMAINDER, Action, ArgumentParser, ArgumentTypeError
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalgap import __version__
from evalgap.model import Code, Severity, Status
from evalgap.review import Classification, Reason
from evalgap.review.lifecycle import FindingState
from evalgap_server.cli.console import emit

BREAKDOWNS = ("behavior_type", "source_file", "confidence", "coverage_status", "rejection_reason")
_BASELINE_HELP = "for a finding that only a comparison with this commit gives"
_ID_HELP = "a finding's id, its first characters, or PATH:LINE"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="evalgap",
        description="Shows which behaviours of an AI agent no eval checks. Only `verify` runs your code.",
        epilog="Exit codes: 0 it ran; 1 a gate failed; 2 an error in usage, configuration or evalgap.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, run: str, summary: str, *, repository: bool = True, json: bool = True
    ) -> ArgumentParser:
        it = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        it.allow_abbrev = False
        it.set_defaults(
            run=run, paths=[], repository=None, exclude=[], scope=None, no_progress=False, no_save=False
        )
        if repository:
            it.add_argument(
                "-r", "--repository", type=Path, metavar="PATH", help="where to look (default: here)"
            )
        it.add_argument("--root", type=Path, metavar="DIR", help="use this as the root instead of finding it")
        _no_cache(it)
        if json:
            it.add_argument("--json", action="store_true", help="print JSON")
        return it

    it = command("scan", "scan.scan", "list the worst gaps, or gate on them", repository=False)
    _narrowing(it)
    _exclude(it)
    _choice(it, "--format", ("text", "json", "sarif", "github", "markdown", "html"), "how to report")
    it.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the report to a file")
    it.add_argument("--limit", type=_positive, metavar="N", help="findings to list in text or Markdown")
    it.add_argument("--all", action="store_true", help="list every finding")
    _choice(it, "--fail-on", Severity, "exit 1 on open findings at or above this severity")
    it.add_argument("--baseline", metavar="REV", help="report, and gate on, only what changed since a commit")
    it.add_argument("--no-save", action="store_true", help="write nothing, to .evalgap/ or the cache")
    it.add_argument("--no-progress", action="store_true", help="show no progress")

    it = command("affected", "affected.affected", "list the evals that a change could alter, for pytest")
    it.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="list only the evals in these paths")
    it.add_argument("--baseline", required=True, metavar="REV", help="the commit to compare with")
    it.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the ids for `pytest @FILE`")

    it = command("verify", "verify.verify", "run your evals, to settle what reading cannot", json=False)
    it.add_argument("--observe-only", action="store_true", help="alter nothing, and rerun nothing")
    it.add_argument("--all", action="store_true", help="also run the evals whose evidence still holds")
    it.add_argument("--disagreements", action="store_true", help="list where reading and running differ")
    it.add_argument(
        "words", nargs=REMAINDER, metavar="-- COMMAND", help="what runs the evals (default: pytest)"
    )

    it = command("doctor", "doctor.doctor", "say what evalgap understands here, and what it does not")
    _exclude(it)

    it = command("findings", "lists.findings", "list findings, one to a line")
    _narrowing(it)
    _choice(it, "--severity", Severity, "only findings at or above this severity")
    _choice(it, "--state", [*FindingState, "reopened", "all"], "only findings in this state (default: open)")
    _choice(it, "--classification", [*Classification, "none"], "only findings with this decision")
    _choice(it, "--code", Code, "only findings of this kind")
    it.add_argument("--all", action="store_true", help="include hidden and closed findings")
    it.add_argument("--details", action="store_true", help="show source and advice too")
    it.add_argument("--unconfirmed", action="store_true", help="list the unconfirmed gaps instead")

    it = command("behaviors", "lists.behaviors", "list every behaviour with the evals that cover it")
    _narrowing(it)
    _choice(it, "--status", Status, "only behaviours with this status")

    it = command("scopes", "lists.scopes", "list the agents and graphs that --scope can name")
    it.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="list only those in these paths")
    _exclude(it)

    it = command("explain", "explain.explain", "give the evidence for one verdict")
    it.add_argument("id", metavar="ID", help="a finding's or behaviour's id, or PATH:LINE")
    it.add_argument("--baseline", metavar="REV", help=_BASELINE_HELP)

    it = command("suggest", "suggest.suggest", "draft the eval that would close a finding")
    which = it.add_mutually_exclusive_group(required=True)
    which.add_argument("id", nargs="?", metavar="ID", help=_ID_HELP)
    which.add_argument("--all", action="store_true", help="draft for every undecided finding, worst first")
    _choice(it, "--severity", Severity, "with --all, only findings at or above this severity")
    it.add_argument("--write", action="store_true", help="add it to the repository")
    it.add_argument("--pick", type=_positive, metavar="N", help="take the Nth suggestion, not the first")
    it.add_argument("--real-text", action="store_true", help="let it use users' text from imported traces")
    it.add_argument("--baseline", metavar="REV", help=_BASELINE_HELP)

    it = command("review", "review.review", "go through undecided findings, worst first", json=False)
    _narrowing(it)
    _choice(it, "--severity", Severity, "only findings at or above this severity")

    it = command("feedback", "decide.feedback", "record or undo a decision on a finding", json=False)
    it.add_argument("id", metavar="ID", help=_ID_HELP)
    _choice(it, "classification", [*Classification, "undo"], "the decision")
    it.add_argument("--note", "--reason", default="", metavar="TEXT", help="why, in your own words")
    _choice(it, "--feedback-reason", Reason, "why, for already_covered and not_relevant")
    it.add_argument("--baseline", metavar="REV", help=_BASELINE_HELP)

    it = command("confirm-impact", "decide.confirm_impact", "note that a finding mattered", json=False)
    it.add_argument("id", metavar="ID", help=_ID_HELP)
    it.add_argument("--note", default="", metavar="TEXT", help="what it led to")

    it = command("metrics", "metrics.metrics", "show how true and useful the findings have been")
    _choice(it, "--breakdown", (*BREAKDOWNS, "all", "none"), "what to count by (default: behavior_type)")

    it = command("import-skout", "decide.import_skout", "take over the decisions made in Skout Scan")
    it.add_argument("--database", type=Path, metavar="FILE", help="default: .agentguard/agentguard.db")
    it.add_argument("--dry-run", action="store_true", help="only say what would be imported")

    it = command("import-traces", "import_traces.import_traces", "count how often each behaviour happens")
    it.add_argument("files", nargs="*", type=Path, metavar="FILE", help="with none, show what is imported")
    it.add_argument("--forget", action="store_true", help="forget these files, or with none all")

    it = commands.add_parser("server", help="run the language server on standard input and output")
    _no_cache(it)
    it.add_argument("--stdio", action="store_true", help="accepted for editors that pass it")
    it.set_defaults(run="servers.language_server")

    command("mcp", "servers.mcp_server", "run an MCP server for coding agents", json=False)
    return parser


def _narrowing(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="report only on these paths")
    parser.add_argument("--scope", metavar="AGENT", help="report only on one agent or graph")


def _no_cache(it: ArgumentParser) -> None:
    it.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def _exclude(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="GLOB", help="leave out; repeatable"
    )


def _choice(parser: ArgumentParser, name: str, choices: Iterable[str], summary: str) -> None:
    words = [str(each) for each in choices]
    metavar = "SEVERITY" if name == "--fail-on" else name.rpartition("-")[2].upper()
    parser.add_argument(name, choices=words, metavar=metavar, help=f"{summary}: {', '.join(words)}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        emit(__version__)
        parser.exit()
