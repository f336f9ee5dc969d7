"""Sets up the interpreter with all the models: standard library, entry points, frameworks and formats."""

from functools import cache

from evalgap import entry_points
from evalgap.evals.formats import FORMATS
from evalgap.evals.formats.pytest.discovery import PytestDiscovery
from evalgap.files import Contents
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import Codebase, Package
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.library import Library
from evalgap.interpreter.stdlib import STANDARD


@cache
def whole_library() -> Library:
    return Library.combined(
        [
            STANDARD,
            entry_points.LIBRARY,
            *(each.library for each in FRAMEWORKS),
            *(each.library for each in FORMATS),
        ]
    )


def new_modules(contents: Contents) -> Modules:
    packages = {
        name.partition(".")[0]: Package(marks, each.has_common_name)
        for each in FRAMEWORKS
        for name, marks in each.packages.items()
    }
    codebase = Codebase(contents, packages, PytestDiscovery(contents), entry_points.LINK_WORDS)
    return Modules(codebase, whole_library())
