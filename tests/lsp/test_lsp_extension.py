"""What the VS Code extension's manifest has to agree with."""

import json
from dataclasses import asdict
from pathlib import Path

import evalgap
from evalgap_server.lsp.settings import Settings

MANIFEST = json.loads((Path(__file__).parents[2] / "editors/vscode/package.json").read_bytes())


def test_it_has_the_version_of_the_wheel_that_it_carries():
    assert MANIFEST["version"] == evalgap.__version__


def test_its_defaults_are_the_servers():
    offered, defaults = MANIFEST["contributes"]["configuration"]["properties"], asdict(Settings())
    assert {name: offered[f"evalgap.{name}"]["default"] for name in defaults} == defaults
