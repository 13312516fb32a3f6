"""Read a chat completion: the answer in it, or why it has none, and the tokens that it took."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nearfit.api.teaching.connection import FILTERED
from nearfit.api.teaching.failures import Failure

# Words, digits and runs of punctuation. Tokenizers give a text about as many tokens, or more.
_PIECE = re.compile(rb"[A-Za-z\x80-\xff]{1,16}|[0-9]{1,3}|[!-/:-@\[-^`{-~]{2,16}")
FEWEST_TOKENS = 0.8  # for each piece
SMALLEST_CONTEXT = 500  # A lower count is of the tokens that were not cached, or is made up.
_NOT_JSON = "its reply was not the JSON that was asked for"


def read(body: bytes, field: str, needed: str) -> tuple[Any, int]:
    """Give the answer or a `Failure`, and the tokens. `needed` is text that it must have read."""
    tokens = 0
    try:
        completion = json.loads(body)
        usage = completion.get("usage") or {}
        prompt_tokens = int(usage.get("prompt_tokens") or 0)
        tokens = int(usage.get("total_tokens") or prompt_tokens)
        if _was_cut(prompt_tokens, needed):
            return Failure("it cut the prompt to fit (give its model a longer context)"), tokens
        return _answer(completion["choices"][0], field), tokens
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return Failure(_NOT_JSON), tokens


def _was_cut(prompt_tokens: int, needed: str) -> bool:
    """Ollama cuts a prompt to its context or to half of it, and only the count shows that."""
    pieces = len(_PIECE.findall(needed.encode(errors="replace")))
    fills_a_context = prompt_tokens >= 2048 and prompt_tokens.bit_count() == 1
    return SMALLEST_CONTEXT <= prompt_tokens < pieces * (1.5 if fills_a_context else FEWEST_TOKENS)


def _answer(choice: dict[str, Any], field: str) -> Any:
    message, ending = choice.get("message") or {}, choice.get("finish_reason")
    if message.get("refusal") or ending == "refusal":
        return Failure("it refused to label the input")
    if ending == "content_filter":
        return Failure(FILTERED)
    content = message.get("content") or ""
    if isinstance(content, list):  # Its thoughts are parts of another type.
        content = "".join(part["text"] for part in content if part["type"] == "text")
    answers = [value[field] for value in _objects(content.strip()) if field in value]
    if answers and all(answer == answers[0] for answer in answers):
        return answers[0]
    if ending == "length":
        return Failure("it ran out of tokens before its answer was complete")
    return Failure(_NOT_JSON if content.strip() else "its reply was empty")


def _objects(content: str) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects in a reply, which may have fences or prose, but not its thoughts."""
    if not content.startswith("{"):
        content = re.split("</think(?:ing)?>", content)[-1].partition("<think")[0]
    decoder, end = json.JSONDecoder(), 0
    while (start := content.find("{", end)) >= 0:
        try:
            value, end = decoder.raw_decode(content, start)
        except ValueError:
            end = start + 1
        else:
            yield value
