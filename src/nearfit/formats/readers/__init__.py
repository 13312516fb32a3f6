"""Users' files and Python values to records. Every source first becomes a `Table`."""

from nearfit.formats.readers.examples import read_examples
from nearfit.formats.readers.inputs import InputRow, as_inputs, read_inputs
from nearfit.formats.readers.options import ReadOptions

__all__ = ["InputRow", "ReadOptions", "as_inputs", "read_examples", "read_inputs"]
