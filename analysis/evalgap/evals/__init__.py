"""Eval formats, one module each. Code ends in a `Trace` of what it did, and data in a `Dataset`."""

from typing import Final

from evalgap.evals import (
    adk,
    agentevals,
    agno,
    deepeval,
    jsonl,
    langsmith,
    literals,
    nested,
    promptfoo,
    pydantic_evals,
    pytest,
    ragas,
    skylos,
    tables,
)
from evalgap.evals.format import EvalFormat

FORMATS: Final[tuple[EvalFormat, ...]] = (
    *(
        module.FORMAT
        for module in (
            pytest,
            pydantic_evals,
            adk,
            deepeval,
            langsmith,
            agentevals,
            promptfoo,
            ragas,
            agno,
            skylos,
        )
    ),
    # Last, so that they are asked only about the files that the others leave.
    *(jsonl.FORMAT, nested.JSON_FORMAT, nested.YAML_FORMAT, tables.FORMAT, literals.FORMAT),
)
