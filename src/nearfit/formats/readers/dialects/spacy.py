"""spaCy: `cats` with a number for each category, groups of spans, and the paragraphs of v2."""

from collections.abc import Mapping

from nearfit.core.errors import InputError
from nearfit.formats.readers.cells import as_items, as_list, is_number, mark
from nearfit.formats.readers.names import asked_labels
from nearfit.formats.readers.table import Cells, Fault, Request, Row, Table, brief, listing

_WHAT = "a spaCy example"


def convert(table: Table, request: Request) -> None:
    first = table.peek(1)[0].cells
    if isinstance(first.get("paragraphs"), list) and "'orth':" in str(first["paragraphs"]):
        table.fill("all", lambda doc: [_paragraph(p, request) for p in doc["paragraphs"]], _WHAT)
        table.set_rows(Row(row.place, cells) for row in table.rows for cells in row.cells["all"])
    candidates = [c for c in ("cats", "2", "label", "labels", "annotations") if c in table.columns]
    head = table.peek(200) if request.labelled and request.task != "entities" else []
    if column := next((c for c in candidates if any(_cats(row.cells, c) for row in head)), ""):
        table.fill(column, lambda cells: _chosen(_cats(cells, column)), _WHAT)
        label_sets = {tuple(row.cells[column]) for row in table.rows}
        exclusive = len(label_sets) > 1 and all(len(labels) == 1 for labels in label_sets)
        table.suggest(column, request, "class" if exclusive else "multilabel")
    elif request.labelled:
        _entities(table, request)


def _entities(table: Table, request: Request) -> None:
    """`Doc.to_json()` leaves out `ents` and `spans` where a text has none."""
    keys = {key: None for row in table.rows for key in _groups(row.cells)}
    bare = {"text", "tokens"} <= {*table.columns} <= {"text", "tokens", "sents", "cats"}
    if "ents" in table.columns or (bare and request.task == "entities"):
        table.fill("ents", lambda doc: doc.get("ents", []), _WHAT)
    if not keys:
        return
    for key in keys:
        table.fill(f"spans.{key}", lambda doc: _groups(doc).get(key) or [], _WHAT)  # noqa: B023
    default = "sc" if "sc" in keys else next(iter(keys))  # as spaCy's span categorizer has it
    table.fill("spans", lambda doc: doc[f"spans.{default}"], _WHAT)
    if request.options.label or any(f"spans.{key}" in asked_labels(request) for key in keys):
        return
    if any(as_items(row.cells.get("ents")) for row in table.rows):
        table.suggest("ents", request)
    elif len(keys) == 1 or default == "sc":
        table.suggest("spans", request, "entities")
    else:
        groups = listing(f"spans.{key}" for key in keys)
        raise InputError(f"{table.name} has the groups of spans {groups}. Choose one with --label.")


def _groups(document: Cells) -> Cells:
    return groups if isinstance(groups := as_list(document.get("spans")), Mapping) else {}


def _paragraph(paragraph: Cells, request: Request) -> Cells:
    tokens = [token for sentence in paragraph["sentences"] for token in sentence["tokens"]]
    words, cats = [token["orth"] for token in tokens], paragraph.get("cats")
    if cats and request.task != "entities":
        text = paragraph.get("raw") or " ".join(words)
        return {"text": text, "cats": {cat["label"]: cat["value"] for cat in cats}}
    return {"tokens": words, "ner_tags": [token.get("ner", "") for token in tokens]}


def _cats(cells: Cells, column: str) -> Cells | None:
    holder = cells if column == "cats" else as_list(cells.get(column))
    cats = as_list(holder.get("cats")) if isinstance(holder, Mapping) else None
    return cats if isinstance(cats, Mapping) else None


def _chosen(cats: Cells | None) -> list[str]:
    numbers = {name: mark(number or 0) for name, number in (cats or {}).items()}
    if cats is None or not all(is_number(n) and 0 <= float(n) <= 1 for n in numbers.values()):
        raise Fault(f'the cats are {brief(cats)}. Give them as {{"bread": 0.0, "eggs": 1.0}}.')
    return [name for name, number in numbers.items() if float(number) >= 0.5]
