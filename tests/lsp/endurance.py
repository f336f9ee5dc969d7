"""Watches the language server's memory through a long day's work on a copy of a project. Linux only.

python tests/lsp/endurance.py PROJECT [--edits N] [--switches N]
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from benchmark import Wire, at_the_top, busiest_buffers, in_a_function, new_function

REPORTS = 10


def switch_branch(wire, texts, number):
    """Rewrites a third of the files, deletes a few, and puts the others back as they were."""
    choose = random.Random(number).random
    for path, text in texts.items():
        chance = choose()
        if chance < 0.03:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(text + b"\nprint(%d)\n" % number if chance < 0.33 else text)
    seen = wire.results
    changes = [{"uri": path.as_uri(), "type": 2} for path in texts]
    wire.send("workspace/didChangeWatchedFiles", {"changes": changes})
    wire.wait_for_result(seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--edits", type=int, default=5_000)
    parser.add_argument("--switches", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Wire() as wire:
        root = shutil.copytree(options.project, Path(scratch, "copy").resolve(), symlinks=True)
        wire.open(root)
        wire.wait_for_result(0)
        buffers = busiest_buffers(wire)
        opened = {buffer.path for buffer in buffers}
        texts = {path: path.read_bytes() for path in sorted(root.rglob("*.py")) if path not in opened}
        print(f"at the start: {wire.status()[1]} MiB")
        for number in range(1, options.edits + 1):
            buffer = buffers[number % len(buffers)]
            kind = random.Random(number).choice((at_the_top, new_function, in_a_function))
            buffer.edit(kind(buffer.text, number))
            if number % (options.edits // options.switches) == 0:
                switch_branch(wire, texts, number)
            if number % (options.edits // REPORTS) == 0:
                print(f"after {number} edits: {wire.status()[1]} MiB", flush=True)


if __name__ == "__main__":
    main()
