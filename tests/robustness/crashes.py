"""Looks for faults of ours on inputs that are too many for the test suite. Exits 1 if there is one.

python tests/robustness/crashes.py mutants [COUNT [FIRST_SEED]]
python tests/robustness/crashes.py models [COUNT [FIRST_SEED]]
python tests/robustness/crashes.py prefixes [STRIDE]
python tests/robustness/crashes.py folders FOLDER...
"""

import sys
import traceback
from pathlib import Path
from random import Random
from textwrap import indent

from mutants import Memory, mutant, odd_calls, repositories

from evalgap.evals.running.setup import whole_library
from evalgap.files import Disk
from evalgap.model import EvalgapError
from evalgap.suggestions import suggest
from evalgap.workspace import Workspace


def faults(workspace, random=None):
    """What went wrong inside evalgap. With `random`, also while it drafts an eval for one finding."""
    found = []
    try:
        analysis = workspace.analyse()
        found += [(each.message, f"{each.path}:{each.line}") for each in analysis.problems]
        if random and analysis.findings:
            suggest(workspace, analysis, random.choice(analysis.findings))
    except EvalgapError as error:
        found.append((str(error), traceback.format_exc()))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return [(f"raised {type(error).__name__} at {place.filename}:{place.lineno}", traceback.format_exc())]
    return [(message, detail) for message, detail in found if "which is a bug" in message]


def mutants(count=10_000, first=0):
    seeds = list(repositories().items())
    for seed in range(int(first), int(first) + int(count)):
        random = Random(seed)
        name, files = random.choice(seeds)
        path, text = mutant(files, random)
        workspace = Workspace(Memory(files | {path: text}))
        yield f"seed {seed}, {name}, {path}", faults(workspace, random if seed % 8 == 0 else None)


def prefixes(stride=1):
    """Types each file anew, as in an editor."""
    typed = set()
    for name, files in repositories().items():
        workspace = Workspace(Memory(files))
        for path, text in sorted(files.items() - typed):
            for end in range(0, len(text), int(stride)):
                workspace.set_buffer(path, text[:end])
                yield f"{name}, {path}[:{end}]", faults(workspace)
            workspace.set_buffer(path, None)
        typed.update(files.items())


def models(count=2_000, first=0):
    """Calls what the libraries' models offer with arguments that no sane code would pass."""
    library = whole_library()
    names = sorted(name for name in library.names if ":" in name)
    for seed in range(int(first), int(first) + int(count)):
        code = odd_calls(library, names, Random(seed))
        files = {"app.py": code, "test_app.py": f"def test_it():\n{indent(code, '    ')}"}
        yield f"seed {seed}:\n{code}", faults(Workspace(Memory(files)))


def folders(*roots):
    for root in roots:
        yield root, faults(Workspace(Disk(Path(root))))


def main(kind, *arguments):
    seen, total = set(), 0
    for name, found in {"mutants": mutants, "models": models, "prefixes": prefixes, "folders": folders}[kind](
        *arguments
    ):
        total += 1
        for fault, detail in found:
            if fault not in seen:
                seen.add(fault)
                print(f"{fault}\n  in {name}: {detail}", flush=True)
    print(f"{total} inputs, {len(seen)} faults")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
