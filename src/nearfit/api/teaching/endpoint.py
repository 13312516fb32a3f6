"""A language model behind an OpenAI-compatible endpoint, as a teacher."""

import itertools
import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from nearfit.api.teaching import completion, connection
from nearfit.api.teaching.failures import Failure, NotSent
from nearfit.api.teaching.prompt import FORMATS, Prompt
from nearfit.api.teaching.teacher import Form, Question, Reply, Teacher
from nearfit.core.errors import InputError
from nearfit.core.records import TARGET_FIELDS

AT_ONCE, IN_ALL = 4, 16  # calls for one batch of inputs, and for all of a server's requests
RETRIES, RETRIES_IF_BUSY = 2, 8
FIRST_WAIT, LONGEST_WAIT = 0.5, 30  # seconds, if the server names none
MOST_TOKENS = 4096  # of a reply, with room to think
TOKEN_LIMITS = "max_tokens", "max_completion_tokens"
_OF_THE_LIMIT = (*TOKEN_LIMITS, "max_new_tokens", "in the completion")
_OF_THE_FORMAT = "schema", "response_format", "json_object", "maxitems", "grammar", "structured out"


@dataclass(frozen=True)
class Dialect:
    """Which of a request's options a server takes. Each tuple has those that are left to try."""

    temperature: bool = True
    token_limits: tuple[str, ...] = TOKEN_LIMITS
    formats: tuple[str, ...] = FORMATS

    def options(self, prompt: Prompt) -> dict[str, Any]:
        options: dict[str, Any] = {"temperature": 0} if self.temperature else {}
        options |= dict.fromkeys(self.token_limits[:1], MOST_TOKENS)
        if self.formats:
            options["response_format"] = prompt.format(self.formats[0])
        return options

    def without(self, error: str) -> "Dialect | None":
        """Give up the option that an error's body names, if it names one."""
        if self.temperature and "temperature" in error:
            return replace(self, temperature=False)
        if self.token_limits and any(word in error for word in _OF_THE_LIMIT):
            return replace(self, token_limits=self.token_limits[1:])
        if self.formats and any(word in error for word in _OF_THE_FORMAT):
            return replace(self, formats=self.formats[1:])
        return None


# By client and model, so that each `predict` does not have to find it out again.
_dialects: WeakKeyDictionary[Any, dict[str, Dialect]] = WeakKeyDictionary()


class Endpoint(Teacher):
    examples_shown = 8

    def __init__(self, url: str, model: str | None, timeout: float, patience: float) -> None:
        """`patience` is the seconds that one input may wait between its tries, in all."""
        self._client = connection.client_for(url, timeout)
        if not (isinstance(model, str) and model.strip()):
            raise InputError("A teacher at a URL needs its model's name: --teacher-model NAME.")
        super().__init__(model)
        self._model, self._patience, self._turn = model, patience, threading.Semaphore(IN_ALL)
        self._dialects = _dialects.setdefault(self._client, {})

    def replies(self, questions: Sequence[Question], form: Form) -> Iterator[Reply]:
        pool, abandoned = ThreadPoolExecutor(AT_ONCE), threading.Event()
        field = TARGET_FIELDS[form.schema.task]

        def reply(question: Question) -> Reply:
            with self._turn:
                if refusal := self.breaker.refusal():
                    return Reply(form.failed(refusal))
                prompt, tokens = Prompt(question, form), 0
                try:
                    body = self._complete(prompt, abandoned)
                    answer, tokens = completion.read(body, field, prompt.needed)
                except Failure as failure:
                    answer = failure
                said = form.read(prompt.checked(form.parts(answer)), question.input)
                self.breaker.note(said.values())
                return Reply(said, tokens)

        try:
            yield from pool.map(reply, questions)
        finally:
            abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, prompt: Prompt, abandoned: threading.Event) -> bytes:
        """Try again after an error that may pass; for longer if the server is only busy."""
        import openai

        waited, tries = 0.0, itertools.count()
        while True:
            retries, wait = RETRIES, None
            try:
                return self._in_its_dialect(prompt)
            except openai.APIStatusError as error:
                failure = connection.refusal(error.status_code, error.response.text.lower())
                retries = RETRIES_IF_BUSY if error.status_code in connection.BUSY else RETRIES
                wait = _retry_after(error.response.headers)
            except openai.APIError as error:
                failure = connection.unreachable(error)
            tried = next(tries)
            wait = wait or min(FIRST_WAIT * 2**tried, LONGEST_WAIT) * random.uniform(1, 1.25)
            waited += wait
            hopeless = not isinstance(failure, connection.Passing) or tried >= retries
            if hopeless or waited > self._patience:
                raise failure
            if abandoned.wait(wait):
                raise NotSent("the request that asked it was interrupted")

    def _in_its_dialect(self, prompt: Prompt) -> bytes:
        """An error may only be quoting the input, so a plainer dialect is kept only if it works."""
        import openai

        create = self._client.chat.completions.with_raw_response.create
        first = dialect = self._dialects.get(self._model, Dialect())
        while True:
            try:
                body = create(
                    model=self._model, messages=prompt.messages, **dialect.options(prompt)
                ).content
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not (plainer := dialect.without(error.response.text.lower())):
                    raise
                dialect = plainer
            else:
                if dialect != first:
                    self._dialects[self._model] = dialect
                return body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) > 0:
                return seconds
    return None
