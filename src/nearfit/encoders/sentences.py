"""Find where a document's sentences start, so that each is read as it would be alone."""

import re

import numpy as np

from nearfit.core.arrays import Ints

SHORTEST_DOCUMENT = 300  # characters; a shorter text is read whole
WRAPPED = 60  # characters, from which a line that ends in a letter was cut only to fit
_BREAK = re.compile(r"""(?P<stop>[.!?]["')\]”’]{0,3}(?: ["'](?= ["']))?\s+|[。！？]\s*)|\n\s*""")
_ABBREVIATION = re.compile(r"(?:\b[A-Z][a-z]{0,3}|\.[A-Za-z]|\bvs?)\.$")


def sentence_starts(text: str) -> list[int]:
    """Give the offset of each sentence but the first."""
    starts = []
    for match in _BREAK.finditer(text) if len(text) >= SHORTEST_DOCUMENT else ():
        before, after = text[max(0, match.start() - WRAPPED) : match.start()], match.end()
        lines = match[0].count("\n")
        if match["stop"]:
            goes_on = not lines and bool(_ABBREVIATION.search(before[-6:] + match[0][0]))
        else:
            wrapped = len(before) == WRAPPED and "\n" not in before
            goes_on = wrapped and before.rstrip()[-1:].isalpha()
        if after < len(text) and (lines > 1 or not (goes_on or text[after].islower())):
            starts.append(after)
    return starts


def sentence_numbers(text: str, spans: Ints) -> Ints:
    """Give the number of the sentence that each span starts in."""
    return np.searchsorted(sentence_starts(text), spans[:, 0], "right")
