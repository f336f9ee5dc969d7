"""pytest and unittest."""

from typing import Final

from evalgap.evals.format import EvalFormat
from evalgap.evals.pytest import api, unittest
from evalgap.semantics.library import Library

FORMAT: Final = EvalFormat(Library.combined([api.LIBRARY, unittest.LIBRARY]))
