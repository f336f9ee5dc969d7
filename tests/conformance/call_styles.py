"""Runs a drafted test in each call style against the real library.

It installs the libraries with uv, so it is outside the default run. Name this file to pytest.
"""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
from libraries import environment

STYLES = runpy.run_path(str(Path(__file__).parents[1] / "suggestions" / "call_style_cases.py"))
OFFLINE = {
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
}


@pytest.mark.parametrize("library", sorted({each.library for each in STYLES["CASES"].values()}))
def test_the_drafts_pass(library, tmp_path, cache):
    """One process serves all of a library's cases, so each has modules of its own name."""
    roots = []
    for number, case in enumerate(each for each in STYLES["CASES"].values() if each.library == library):
        roots.append(root := tmp_path / f"case_{number}")
        root.mkdir()
        assert {each.complete for each in STYLES["drafted"](case, root, f"app_{number}")} == {True}
    variables = {"HOME": str(tmp_path), "PATH": os.defpath, "PYTHONPATH": os.pathsep.join(map(str, roots))}
    command = [environment([library], cache), "-m", "pytest", "-q", "--tb=short", *roots]
    run = subprocess.run(command, cwd=tmp_path, env=OFFLINE | variables, capture_output=True, text=True)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
