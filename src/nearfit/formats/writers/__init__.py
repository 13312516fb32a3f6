"""Answers and examples to users' files."""

from nearfit.formats.writers.answers import write_answers, write_picks
from nearfit.formats.writers.export import write_examples
from nearfit.formats.writers.taxonomy import write_taxonomy

__all__ = ["write_answers", "write_examples", "write_picks", "write_taxonomy"]
