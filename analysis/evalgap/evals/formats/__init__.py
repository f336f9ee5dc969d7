"""The eval formats that evalgap reads, one module each."""

from typing import Final

from evalgap.evals.formats import (
    adk,
    agentevals,
    agno,
    deepeval,
    json_yaml,
    jsonl,
    langsmith,
    literals,
    promptfoo,
    pydantic_evals,
    pytest,
    ragas,
    skylos,
    tables,
)
from evalgap.evals.formats.eval_format import EvalFormat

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
    *(jsonl.FORMAT, json_yaml.JSON_FORMAT, json_yaml.YAML_FORMAT, tables.FORMAT, literals.FORMAT),
)
