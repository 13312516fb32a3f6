"""Rasa's training data: intents with marked-up examples, or the older JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nearfit.formats.readers.table import Cells, Request, Row, Table, brief, damaged

_WHAT = "Rasa training data"
# [Oslo](city), [Oslo](city:oslo), [Oslo]{"entity": "city"} or [Oslo][{"entity": "city"}, ...]
_MARK = re.compile(r"\[([^][]+)\](?:\(([^:()]+)(?::[^()]*)?\)|(\{[^{}]*\}|\[\s*\{[^][]*\]))")


def convert(table: Table, request: Request) -> None:
    first = table.peek(1)[0].cells
    if not (isinstance(first.get("nlu"), list) or "rasa_nlu_data" in first):
        return
    with damaged(table.name, _WHAT):
        table.rows = [row for _, cells, _ in table.rows for row in _rows(table.name, cells)]
    table.leave_out(lambda row: [*row.cells] == ["intent"] and "without a leading -")
    table.columns = ("text", "intent", "entities")
    table.suggest("entities" if request.task == "entities" else "intent", request)


def _rows(name: str, document: Cells) -> Iterator[Row]:
    for number, cells in enumerate(document.get("rasa_nlu_data", {}).get("common_examples", ()), 1):
        yield Row(f"{name}, example {number}", {"entities": [], **cells})
    # The other blocks are synonyms, patterns and lookup tables, which hold no examples.
    for block in (block for block in document.get("nlu", ()) if "intent" in block):
        given = block.get("examples", ())
        if isinstance(given, str):
            lines = [line.strip() for line in given.split("\n") if line.strip()]
        else:
            lines = ["-" + (item if isinstance(item, str) else item["text"]) for item in given]
        for number, line in enumerate(lines, 1):
            place = f"{name}, intent {brief(block['intent'])}, example {number}"
            with damaged(place, _WHAT):
                cells = _unmarked(line[1:].strip()) if line[0] == "-" else {}
            yield Row(place, cells | {"intent": block["intent"]})


def _unmarked(example: str) -> dict[str, Any]:
    entities, removed = [], 0
    for match in _MARK.finditer(example):
        notes = [{"entity": match[2]}] if match[2] else json.loads(match[3])
        start = match.start() - removed
        for note in notes if isinstance(notes, list) else [notes]:
            entities.append({"start": start, "end": start + len(match[1]), "label": note["entity"]})
        removed += len(match[0]) - len(match[1])
    return {"text": _MARK.sub(r"\1", example), "entities": entities}
