"""A language model behind an OpenAI-compatible endpoint, as a teacher."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from nearfit.api.teaching import prompt
from nearfit.api.teaching.teacher import Failure, Question, Teacher
from nearfit.core.errors import InputError, require
from nearfit.core.records import TARGET_FIELDS, Schema
from nearfit.store.labels import Labels

KEY = "OPENAI_API_KEY"
AT_ONCE, RETRIES = 4, 2  # calls for one lot of inputs, and tries after the first
IN_ALL = 16  # calls at once, for all of a server's requests
MOST_FAILURES, PAUSE = 4, 30  # in a row, after which it is left alone for so many seconds
_ADVICE = {
    400: "it must take a JSON schema, and the input must fit its context",
    401: f"check {KEY}",
    403: f"check {KEY}",
    404: "check the model's name, and that the URL ends as its manual says, often in /v1",
    429: "too many requests, or no quota left",
}


@lru_cache(4)
def _client(url: str, key: str, timeout: float) -> Any:
    openai = require("openai", "teacher", "A teacher at a URL")
    return openai.OpenAI(base_url=url, api_key=key, timeout=timeout, max_retries=RETRIES)


def _check_url(url: str) -> None:
    """The URL is not quoted, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or "@" in parts.netloc or parts.query:
        raise InputError(
            "The teacher is a function, or a URL such as http://localhost:8080/v1, with no query "
            f"or password. A key belongs in the environment, as {KEY}."
        )


class Endpoint(Teacher):
    examples_shown = 8

    def __init__(self, url: str, model: str | None, timeout: float) -> None:
        _check_url(url)
        if not (isinstance(model, str) and model.strip()):
            raise InputError("A teacher at a URL needs its model's name: --teacher-model NAME.")
        super().__init__(model)
        key = os.environ.get(KEY, "").strip() or "none"  # A local server asks for none.
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY} holds a character that no key has. Copy it again.")
        self._client = _client(url, key, timeout)
        self._options: dict[str, Any] = {"model": model, "temperature": 0}
        self._failures, self._last = 0, (0.0, Failure())
        self._turn = threading.Semaphore(IN_ALL)

    def replies(
        self, questions: Sequence[Question], schema: Schema, labels: Labels
    ) -> Iterator[Any]:
        shape = prompt.response_format(schema.task, labels)

        def reply(question: Question) -> Any:
            try:
                with self._turn:
                    if self._failures >= MOST_FAILURES and time.monotonic() < self._last[0] + PAUSE:
                        return self._last[1]
                    done = self._complete(prompt.messages(question, schema.task, labels), shape)
            except Failure as failure:
                return failure
            try:
                content = json.loads(done)["choices"][0]["message"]["content"]
                return (content or "").strip() and json.loads(content)[TARGET_FIELDS[schema.task]]
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
                return Failure("its reply was not the JSON that was asked for")

        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            yield from pool.map(reply, questions)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, messages: list[dict[str, str]], shape: dict[str, Any]) -> bytes:
        """No message of the client's or the server's is passed on: it may quote the key."""
        import openai

        options, create = self._options, self._client.chat.completions.with_raw_response.create
        try:
            content = create(messages=messages, response_format=shape, **options).content
        except openai.APIStatusError as error:
            status = error.status_code
            if error.param == "temperature" and "temperature" in options:  # A reasoning model.
                self._options = {"model": options["model"]}
                return self._complete(messages, shape)
            failure = Failure(f"it replied {status} ({_ADVICE.get(status, 'see its own log')})")
            if status in (400, 413, 422):  # It may be this input alone.
                raise failure from None
        except openai.APITimeoutError:
            failure = Failure("it did not reply in time (--teacher-timeout gives it longer)")
        except openai.APIError:
            failure = Failure("it could not be reached (check the URL)")
        else:
            self._failures = 0
            return content
        self._failures, self._last = self._failures + 1, (time.monotonic(), failure)
        raise failure
