"""Times each command, report format and MCP tool, and what it costs on top of the analysis itself.

A row has the whole command's time and memory, then its own process's CPU time besides importing the engine
and analysing once. Each is the least of the runs, on a copy in which one file has changed since a commit.
Without folders, it downloads pinned source distributions. It needs git.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from accuracy import EVALGAP
from generated import many_tools, write_project
from mcp import Client, StdioServerParameters
from speed import default_folders, measure

TIMED_COMMAND = """
import sys, time
from evalgap.workspace import Workspace

def analyse_once(*arguments, **options):
    global start
    Workspace.work_out, before = analyse, time.process_time()
    analysis = analyse(*arguments, **options)
    start += time.process_time() - before
    return analysis

analyse, Workspace.work_out, start = Workspace.work_out, analyse_once, time.process_time()
from evalgap_server.cli import main
code = main()
print(f"\\n{time.process_time() - start}")
sys.exit(code)
"""
"""Two whole runs differ by more than most commands cost, so the analysis is taken out within one run."""
FORMATS = ("text", "json", "sarif", "github", "markdown", "html")


def commands(gap):
    """In this order, since the later ones leave a history and then a decision."""
    return {
        **{f"scan --format {each}": ["scan", "--no-save", "--format", each] for each in FORMATS},
        "scan --baseline": ["scan", "--baseline", "HEAD"],
        "affected": ["affected", "--baseline", "HEAD"],
        **{each: [each] for each in ("doctor", "findings", "behaviors", "scopes")},
        **{each: [each, gap] for each in ("explain", "suggest")},
        "review, to the first question": ["review"],
        "scan, recorded": ["scan"],
        "feedback": ["feedback", gap, "valid_later"],
        "scan, with a decision": ["scan", "--no-save"],
        "metrics": ["metrics"],
    }


def tool_calls(gap):
    return {"list_gaps": {}, "explain_gap": {"gap": gap}, "suggest_eval": {"gap": gap}, "rescan": {}}


def time_command(name, arguments, runs):
    results = [measure([sys.executable, "-P", "-c", TIMED_COMMAND, *arguments]) for _ in range(runs)]
    whole = min(cost for cost, _ in results)
    besides = min(float(output.splitlines()[-1]) for _, output in results)
    print(f"  {name:30} {whole} {besides:7.2f} s", flush=True)


def prepare(root):
    """Commits the copy and then changes the file of its worst finding, whose id it returns."""
    _, report = measure([EVALGAP, "scan", "--root", root, "--json", "--no-save"])
    if not (findings := json.loads(report)["findings"]):
        sys.exit(f"{root.name} has no finding to explain or decide on.")
    git = ["git", "-C", root, "-c", "user.name=evalgap", "-c", "user.email=evalgap@example.com"]
    for arguments in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=Baseline"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    with (root / findings[0]["path"]).open("a") as file:
        file.write("\n# changed\n")
    return findings[0]["id"]


async def time_tools(root, gap, runs):
    """Each tool on a server that has analysed the folder already."""
    async with Client(StdioServerParameters(command=EVALGAP, args=["mcp", "--root", str(root)])) as client:
        await client.call_tool("list_gaps", {})
        (server,) = psutil.Process().children()
        for tool, arguments in tool_calls(gap).items():
            seconds, cpu = [], []
            for _ in range(runs):
                start, before = time.perf_counter(), sum(server.cpu_times()[:2])
                if (result := await client.call_tool(tool, arguments)).is_error:
                    sys.exit(f"{tool}: {result.content[0].text}")
                seconds.append(time.perf_counter() - start)
                cpu.append(sum(server.cpu_times()[:2]) - before)
            print(f"  {'MCP ' + tool:30} {min(seconds):7.2f} s {'':9} {min(cpu):7.2f} s", flush=True)


def time_folder(folder, runs):
    with tempfile.TemporaryDirectory() as scratch:
        left_out = shutil.ignore_patterns(".git", ".evalgap")
        root = shutil.copytree(folder, Path(scratch, folder.name).resolve(), symlinks=True, ignore=left_out)
        gap = prepare(root)
        print(f"{folder.name}:", flush=True)
        for name, arguments in commands(gap).items():
            time_command(name, [*arguments, "--root", root], runs)
        asyncio.run(time_tools(root, gap, runs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=lambda name: Path(name).resolve())
    parser.add_argument("--tools", type=int, nargs="+", default=[], help="generated projects of these sizes")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    os.environ["EVALGAP_NO_CACHE"] = "1"
    # `review` then finds its input at an end, and quits.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    for folder in options.folders or ([] if options.tools else default_folders()):
        time_folder(folder, options.runs)
    for count in options.tools:
        with tempfile.TemporaryDirectory() as scratch:
            time_folder(write_project(Path(scratch, f"{count} tools"), many_tools(count)), options.runs)


if __name__ == "__main__":
    main()
