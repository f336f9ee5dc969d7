"""Pinned source distributions: download, verify, unpack, and weaken their test suites."""

import ast
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("EVALGAP_CORPUS", Path.home() / ".cache/evalgap-corpus"))
KEEP_ONE_IN = 3


def checkout(release, variant=""):
    """The folder that holds a release, or its "thinned" or "unchecked" variant.

    `release` has the keys `package`, `version` and `sha256`.
    """
    target = CACHE / f"{release['package']}-{release['version']}-{variant}".rstrip("-")
    if target.exists():
        return target
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        if variant:
            tree = shutil.copytree(checkout(release), Path(scratch, "tree"), symlinks=True)
            {"thinned": thin, "unchecked": remove_checks}[variant](tree)
        else:
            tree = _download(release, Path(scratch))
        tree.rename(target)
    return target


def _download(release, scratch):
    wanted = scratch / "requirements.txt"
    wanted.write_text("{package}=={version} --hash=sha256:{sha256}\n".format_map(release))
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--ignore-requires-python"]
    subprocess.run([*pip, "--no-binary", release["package"], "-d", scratch, "-r", wanted], check=True)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
        archive.extractall(scratch / "unpacked", filter="data")
    return next((scratch / "unpacked").iterdir())


def thin(root):
    """Blanks two in three test functions, chosen by name, so that real suites have many real gaps."""
    for path in [*root.rglob("test_*.py"), *root.rglob("*_test.py")]:
        source = path.read_bytes()
        lines = source.splitlines(keepends=True)
        for test in _tests(ast.parse(source).body):
            key = f"{path.relative_to(root).as_posix()}::{test.name}"
            if int(hashlib.sha256(key.encode()).hexdigest(), 16) % KEEP_ONE_IN:
                first = min(node.lineno for node in [test, *test.decorator_list]) - 1
                indent = re.match(rb"[ \t]*", lines[first]).group()
                blanks = [b"\n"] * (test.end_lineno - first - 1)
                lines[first : test.end_lineno] = [indent + b"pass\n", *blanks]
        path.write_bytes(b"".join(lines))


def _tests(body):
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _tests(node.body)
        elif (
            isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name.startswith("test")
            and not any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
        ):
            yield node


def remove_checks(root):
    """Keeps every call that the tests make, and drops every assertion."""
    for path in root.rglob("*.py"):
        if any(re.match(r"test|conftest|.*_test\.py", part) for part in path.relative_to(root).parts):
            tree = _WithoutChecks().visit(ast.parse(path.read_bytes()))
            path.write_text(ast.unparse(tree), encoding="utf-8")


class _WithoutChecks(ast.NodeTransformer):
    def visit_Assert(self, node):
        return ast.Expr(self.visit(node.test))

    def visit_Call(self, node):
        self.generic_visit(node)
        name = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        if name == "raises" or name.startswith("assertRaises"):
            return ast.parse("__import__('contextlib').suppress(Exception)", mode="eval").body
        if name == "fail" or name.startswith("assert"):
            return ast.Tuple(node.args, ast.Load())
        return node
