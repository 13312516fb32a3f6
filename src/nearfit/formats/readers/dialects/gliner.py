"""GLiNER: a list of tokens, and each entity by the numbers of its first and last token."""

from itertools import accumulate

from nearfit.formats.readers.cells import as_items, as_string
from nearfit.formats.readers.table import Cells, Fault, Request, Table


def convert(table: Table, request: Request) -> None:
    if request.labelled and {"tokenized_text", "ner"} <= set(table.columns):
        table.fill("ner", _in_characters, "a GLiNER example")
        table.suggest("ner", request, "entities")
        table.input_column = "tokenized_text"


def _in_characters(cells: Cells) -> list[object]:
    tokens, entities = as_items(cells["tokenized_text"]), as_items(cells["ner"])
    if all(isinstance(tag, str) for tag in entities):
        return entities
    starts = [0, *accumulate(len(as_string(token, "a token")) + 1 for token in tokens)]
    for first, last, label in entities:
        if not 0 <= int(str(first)) <= int(str(last)) < len(tokens):
            raise Fault(
                f"the entity {label!r} runs from token {first} to {last}, but there are "
                f"{len(tokens)} tokens. Count tokens from 0, the last one included."
            )
    return [[starts[int(a)], starts[int(b) + 1] - 1, label] for a, b, label in entities]
