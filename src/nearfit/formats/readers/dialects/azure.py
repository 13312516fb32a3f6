"""A project of Azure AI Language: utterances, each with an intent and entities."""

from nearfit.formats.readers.names import asked_labels, fold
from nearfit.formats.readers.table import Cells, Fault, Request, Row, Table, damaged

_WHAT = "an Azure language project"


def convert(table: Table, request: Request) -> None:
    if not {"projectFileVersion", "assets"} <= table.peek(1)[0].cells.keys():
        return
    with damaged(table.name, _WHAT):
        ((_, project, _),) = table.rows
        if "utterances" not in project["assets"]:
            raise Fault("the project holds no utterances. Give a table of its texts and labels.")
        if (unit := project.get("stringIndexType", "Utf16CodeUnit")) != "Utf16CodeUnit":
            raise Fault(f"its offsets are in {unit}. Export it with Utf16CodeUnit.")
        utterances = enumerate(project["assets"]["utterances"], 1)
        table.set_rows(Row(f"{table.name}, utterance {n}", {**cells}) for n, cells in utterances)
    of_entities = request.task == "entities" or "entities" in map(fold, asked_labels(request))
    if request.labelled and of_entities:
        table.fill("entities", _entities, _WHAT)
    table.suggest("entities" if of_entities else "intent", request)


def _entities(utterance: Cells) -> list[object]:
    units = utterance["text"].encode("utf-16-le")

    def characters(offset: int) -> int:
        if not 0 <= 2 * offset <= len(units):
            raise Fault(f"an entity reaches {offset}, which is outside the text. Mark it again.")
        return len(units[: 2 * offset].decode("utf-16-le"))

    return [
        [characters(e["offset"]), characters(e["offset"] + e["length"]), e["category"]]
        for e in utterance.get("entities") or ()
    ]
