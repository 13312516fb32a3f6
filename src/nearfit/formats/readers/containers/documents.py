"""JSON, JSON Lines and YAML."""

import json
from types import NoneType
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_JSON_DEPTH
from nearfit.formats.readers.cells import TOO_DEEP
from nearfit.formats.readers.containers.textfile import TextFile
from nearfit.formats.readers.containers.values import counted, items_table, mapping_items
from nearfit.formats.readers.names import WHOLE_FIELDS
from nearfit.formats.readers.table import Fault, Request, Table, at, brief, damaged, listing

MAX_YAML_VALUES = 500_000  # The loader needs several hundred bytes for each.
_TOO_MANY = f"it holds more than the limit of {MAX_YAML_VALUES:,} values. Save it as JSON."


def read_jsonl(file: TextFile, request: Request) -> Table:
    # Joined files have a byte-order mark on later lines too, where JSON can hold no such character.
    lines = enumerate(((place, line.lstrip("\ufeff")) for place, line in file.placed()), 1)
    items = ((place, _parse(line, file, n)) for n, (place, line) in lines if line.strip())
    return items_table(file.name, items, request)


def read_json(file: TextFile, request: Request) -> Table:
    return _table(file.name, _parse("".join(file.lines(last=True)), file, 1), request)


def read_yaml(file: TextFile, request: Request) -> Table:
    import yaml

    class Loader(yaml.CBaseLoader):  # Its only scalars are strings, so `no` stays a word.
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            with at(file.place(node.start_mark.line + 1)):
                return _object(self.construct_pairs(node, deep=True))

    text, depth = "".join(file.lines(last=True)), 0
    with damaged(file.name, "YAML"):
        for count, event in enumerate(yaml.parse(text, Loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_JSON_DEPTH or count > MAX_YAML_VALUES:
                raise Fault(TOO_DEEP if depth > MAX_JSON_DEPTH else _TOO_MANY)
            if isinstance(event, yaml.AliasEvent):  # A few can stand for billions of values.
                raise Fault(f"line {event.start_mark.line + 1} has an *alias. Write its value out.")
        return _table(file.name, yaml.load(text, Loader) or [], request)


def is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _table(name: str, document: object, request: Request) -> Table:
    document = _list_in(document, name, request) if isinstance(document, dict) else document
    if not isinstance(document, list):
        raise InputError(f"{name} holds {brief(document)}, not a list of examples.")
    return items_table(name, counted(f"{name}, item", document), request)


def _list_in(document: dict[str, Any], name: str, request: Request) -> Any:
    """Find the examples in an object: under one of its keys, as its columns, or as itself."""
    if (sheet := request.options.sheet) is not None:
        if sheet not in document:
            raise InputError(f"{name} has no list {sheet!r}. Its keys are {listing(document)}.")
        return document[str(sheet)]
    lists = [key for key, value in document.items() if isinstance(value, list) and value]
    lists = [k for k in lists if {*map(type, document[k])} - {NoneType} in ({dict}, {list})]
    if not lists or {"text", "tokens", "image", "vector", *WHOLE_FIELDS} & document.keys():
        return mapping_items(name, document, request)
    if len(lists) > 1:
        raise InputError(f"{name} holds the lists {listing(lists)}. Choose one with --sheet.")
    records = [record for record in document[lists[0]] if record is not None]  # a skipped text
    if isinstance(columns := document.get("columns"), list):  # pandas, with orient="split"
        return [dict(zip(map(str, columns), record, strict=False)) for record in records]
    return records


def _parse(text: str, file: TextFile, line: int) -> Any:
    with at(file.place(line)):
        try:
            value = json.loads(text.rstrip() or "[]", object_pairs_hook=_object)
        except json.JSONDecodeError as error:
            place, cause = file.place(line + error.lineno - 1), f"{error.colno}: {error.msg}"
            raise InputError(
                f"{place} is not valid JSON at character {cause}. Correct it."
            ) from None
        except RecursionError:
            raise Fault(TOO_DEEP) from None
        except ValueError:
            raise Fault("a number has too many digits. Put it in quotes.") from None
        level = [[value]] if text.count("[") + text.count("{") > MAX_JSON_DEPTH else []
        for _ in range(MAX_JSON_DEPTH + 1 if level else 0):
            inner = (
                v for node in level for v in (node.values() if isinstance(node, dict) else node)
            )
            level = [item for item in inner if type(item) in (dict, list)]
        if level:
            raise Fault(TOO_DEEP)
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise Fault(f"an object has two values for {brief(key)}. Keep one.")
    return fields
