"""Users' files and Python values to records. Every source first becomes a `Table`."""

from nearfit.formats.readers.examples import Dataset, read_dataset, read_examples
from nearfit.formats.readers.inputs import InputRow, as_inputs, read_inputs
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.taxonomy import read_taxonomy

__all__ = [
    "Dataset",
    "InputRow",
    "ReadOptions",
    "as_inputs",
    "read_dataset",
    "read_examples",
    "read_inputs",
    "read_taxonomy",
]
