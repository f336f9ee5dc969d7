"""Installs evalgap as users do, outside the checkout, and tries both front ends on an example.

Once from a wheel built from the source distribution, and once from the git URL of the last commit.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

CHECKOUT = Path(__file__).resolve().parents[2]
EXAMPLE = CHECKOUT / "fixtures/langgraph_support"
PATIENCE = 60


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def build_wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)  # The sdist, then a wheel from it.
    run(sys.executable, "-m", "twine", "check", "--strict", *folder.iterdir())
    return next(folder.glob("*.whl"))


def install(requirement, folder):
    venv.create(folder)
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", requirement)
    return shutil.which("evalgap", path=scripts)


async def first_diagnostic(evalgap, project):
    client = LanguageClient("install check", "1")
    published = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def collect(params):
        for diagnostic in params.diagnostics:
            published.put_nowait(diagnostic)

    await client.start_io(evalgap, "server")
    try:
        async with asyncio.timeout(PATIENCE):
            params = types.InitializeParams(types.ClientCapabilities(), root_uri=project.as_uri())
            await client.initialize_async(params)
            client.initialized(types.InitializedParams())
            diagnostic = await published.get()
            await client.shutdown_async(None)
            return diagnostic
    finally:
        client.exit(None)
        await client.stop()


def try_front_ends(evalgap, project):
    report = json.loads(run(evalgap, "scan", project, "--format", "json", "--no-save"))
    findings = {finding["id"] for finding in report["findings"]}
    assert report["complete"], report["problems"]
    assert findings, "the scan found no gap in the example"
    diagnostic = asyncio.run(first_diagnostic(evalgap, project))
    assert diagnostic.data["finding_id"] in findings, diagnostic
    return len(findings)


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.chdir(scratch)
        project = shutil.copytree(EXAMPLE, scratch / "example")
        sources = {"wheel": build_wheel(scratch / "dist"), "git": f"git+{CHECKOUT.as_uri()}"}
        for source, requirement in sources.items():
            found = try_front_ends(install(requirement, scratch / source), project)
            print(f"From {source}: the scan finds {found} gaps, and the server publishes one of them")
        os.chdir(CHECKOUT)


if __name__ == "__main__":
    main()
