"""The ways in which particular tools write their records.

A dialect is a module with `convert(table, request)`. It rewrites a table that it recognises into
plain columns, and leaves any other as it is. Where examples are wanted, the rows are a list.
"""

from nearfit.formats.readers.dialects import (
    argilla,
    azure,
    chat,
    gliner,
    labelstudio,
    nested,
    prodigy,
    rasa,
    spacy,
    spread,
    tokens,
)
from nearfit.formats.readers.exports import exported, respell
from nearfit.formats.readers.table import Request, Table, is_empty

DIALECTS = (tokens, labelstudio, prodigy, argilla, rasa, azure, chat, spacy, gliner)
_OF_COLUMNS = (labelstudio, argilla)  # The others hold one text and one output.


def convert(table: Table, request: Request) -> None:
    if request.labelled and exported(table.columns):
        respell(table)
    for dialect in DIALECTS:
        suits = dialect in _OF_COLUMNS or not (request.records or request.several)
        if suits and not exported(table.columns) and table.peek(1):
            dialect.convert(table, request)
        if request.labelled and dialect is tokens:  # To it alone an empty row means something.
            table.rows = [row for row in table.rows if table.input_column or not is_empty(row)]
    nested.convert(table, request)
    if not (request.several or exported(table.columns)) and table.peek(1):
        spread.convert(table, request)
