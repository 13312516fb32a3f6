"""brat's .ann files. A span's line is its id, its type with its offsets, and its words."""

import re
from collections.abc import Iterator
from itertools import pairwise

from nearfit.core.records import Span
from nearfit.formats.readers.spans import read_spans
from nearfit.formats.readers.table import Fault, at

_SPAN = re.compile(r"T\S*\t(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)\t(.*)")
_NO_SPAN = re.compile(r"[REAMN#*]\S*\t|\s*$")  # relations, events, attributes, notes and the like


def entities(place: str, annotations: str, text: str) -> Iterator[Span]:
    for number, line in enumerate(annotations.split("\n"), 1):
        if _NO_SPAN.match(line):
            continue
        with at(f"{place}, line {number}"):
            if not (span := _SPAN.fullmatch(line)):
                raise Fault("this is no span. Write T1, a tab, City 0 4, a tab and the words.")
            pieces = sorted([*map(int, piece.split())] for piece in span[2].split(";"))
            if any(text[end:start].strip() for (_, end), (start, _) in pairwise(pieces)):
                raise Fault("the span is in pieces, with other words between. Mark each by itself.")
            entity = {
                "start": pieces[0][0],
                "end": pieces[-1][1],
                "label": span[1],
                "text": span[3],
            }
            yield from read_spans(text, [entity], None)
