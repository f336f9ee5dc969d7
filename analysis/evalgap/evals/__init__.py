"""Eval formats. Each is one module, and all end in the same record of what an eval did: a `Trace`."""

from typing import Final

from evalgap.evals import jsonl, pydantic_evals, pytest
from evalgap.evals.format import EvalFormat

FORMATS: Final[tuple[EvalFormat, ...]] = (pytest.FORMAT, pydantic_evals.FORMAT, jsonl.FORMAT)
