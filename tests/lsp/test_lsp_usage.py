"""An import shows in an editor that is already open."""

import json

import pytest
from scripted_editor import LIMIT, cli


@pytest.mark.asyncio
async def test_counts_appear_and_go(editor, tmp_path):
    held = {"run_type": "tool", "name": "refund", "inputs": {"amount": 2500}, "error": "needs approval"}
    paid = {"run_type": "tool", "name": "refund", "outputs": {"output": "refunded"}}
    (export := tmp_path / "runs.json").write_text(json.dumps([held, held, paid]))
    cli("import-traces", export, cwd=editor.root)
    await editor.until(lambda: "happened 2 times in 3 calls" in editor.gaps()[LIMIT].message)
    assert "happened once in 3 calls" in await editor.hover('return "refunded"')
    cli("import-traces", "--forget", cwd=editor.root)
    await editor.until(lambda: "happened" not in editor.gaps()[LIMIT].message)
