"""Models of pytest and unittest: collecting tests, and running them with their fixtures."""

from typing import Final

from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.pytest import api, unittest
from evalgap.interpreter.library import Library

FORMAT: Final = EvalFormat(Library.combined([api.LIBRARY, unittest.LIBRARY]))
