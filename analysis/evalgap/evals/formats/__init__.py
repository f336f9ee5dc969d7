"""The eval formats that evalgap reads, one module each."""

from typing import Final

from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.frameworks.kit.exports import exported_below

# Generic readers are last, so that they are asked only about the files that the others leave.
FORMATS: Final = tuple(
    sorted(
        exported_below(__name__, __path__, EvalFormat),
        key=lambda each: bool(each.reader and each.reader.is_generic),
    )
)
ROW_WRITERS: Final = {
    reader.name: reader.new_row for each in FORMATS if (reader := each.reader) and reader.new_row
}
