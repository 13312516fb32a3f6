"""Users' files and Python values to records, and back. Every source first becomes a `Table`."""

from nearfit.readers.answers import write_answers
from nearfit.readers.examples import read_examples
from nearfit.readers.export import write_examples
from nearfit.readers.inputs import InputRow, as_inputs, read_inputs
from nearfit.readers.options import ReadOptions

__all__ = [
    "InputRow",
    "ReadOptions",
    "as_inputs",
    "read_examples",
    "read_inputs",
    "write_answers",
    "write_examples",
]
