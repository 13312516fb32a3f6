"""Chats for fine-tuning: the user's turn is the text, and the reply is its label."""

from collections.abc import Mapping
from typing import Any

from nearfit.formats.readers.cells import as_items
from nearfit.formats.readers.names import INPUT_NAMES, LABEL_NAMES, asked_labels, fold
from nearfit.formats.readers.table import Fault, Request, Table, brief, is_list

_COLUMNS, _WHAT = ("messages", "contents", "conversations"), "a chat"
_USER, _ASSISTANT = {"user", "human"}, {"assistant", "model", "gpt", "chatbot"}


def convert(table: Table, request: Request) -> None:
    first, names = table.peek(1)[0].cells, {*map(fold, table.columns)}
    column = next((c for c in _COLUMNS if any(map(_role, as_items(first.get(c))))), None)
    if not column or names & INPUT_NAMES or set(request.options.inputs) - {"text", column}:
        return
    table.fill("text", lambda cells: _turn(cells[column], _USER, "user"), _WHAT)
    table.input_column = "text"
    if request.labelled and not names & {*LABEL_NAMES, *map(fold, asked_labels(request))}:
        table.fill("reply", lambda cells: _turn(cells[column], _ASSISTANT, "assistant"), _WHAT)
        table.suggest("reply", request)


def _role(turn: object) -> str:
    return fold(turn.get("role", turn.get("from", ""))) if isinstance(turn, Mapping) else ""


def _turn(chat: object, roles: set[str], speaker: str) -> str:
    turns = [turn for turn in as_items(chat) if _role(turn) in roles]
    if len(turns) != 1:
        cause = f"the chat has {len(turns)} turns of the {speaker}"
        raise Fault(f"{cause}. Keep one turn of the user, and the reply that is its label.")
    content = next(filter(None, map(turns[0].get, ("content", "parts", "value"))), None)
    parts: Any = content if is_list(content) else [content]
    texts: list[Any] = [p.get("text") if isinstance(p, Mapping) else p for p in parts]
    if not all(isinstance(text, str) for text in texts):
        raise Fault(f"the {speaker}'s turn is {brief(content)}. Give it text, and nothing else.")
    return "\n".join(texts)
