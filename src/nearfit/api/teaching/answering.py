"""Answer what the model is sure of, ask a teacher about the rest, and store what it says."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np

from nearfit.api import bulk, changes
from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.calls import Batch, Calls, warn
from nearfit.api.teaching.control import Decision
from nearfit.api.teaching.failures import Failure, NoneOfThese, UnknownLabel
from nearfit.api.teaching.function import Ask, FunctionTeacher
from nearfit.api.teaching.ledger import Ledger, is_out_of_reach, summary
from nearfit.api.teaching.teacher import Question, Teacher
from nearfit.core.errors import InputError, check_count
from nearfit.core.limits import DEFAULT_CALLS, DEFAULT_TIMEOUT
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import MODEL_LABELLED, Example, Input, Target, teacher_of
from nearfit.formats.readers import InputRow
from nearfit.model.tasks import OUTPUTS
from nearfit.store.codec import digest
from nearfit.store.folder import Folder
from nearfit.store.history import Author

AT_ONCE = 32  # inputs, after which the teacher's answers are stored and count
# Seconds that an input waits for a busy teacher. A server's callers have timeouts of their own.
PATIENCE, PATIENCE_IN_A_SERVER = 120, 5
_ledgers: WeakKeyDictionary[Folder, dict[tuple[str, float], Ledger]] = WeakKeyDictionary()


def teaching(
    handle: ModelHandle,
    teacher: Ask | str | None,
    plan: Plan,
    teacher_model: str | None = None,
    max_calls: int | None = None,
    teacher_timeout: float | None = None,
    period: float = math.inf,
) -> "Teaching | None":
    """Check the options, and give what answers with the teacher, if there is one."""
    if teacher is None:
        if (teacher_model, max_calls, teacher_timeout) != (None, None, None):
            raise InputError("--teacher-model, --teacher-timeout and --max-calls need --teacher.")
        return None
    if not plan.max_error:
        raise InputError("A teacher needs the error to hold, such as --max-error 0.05.")
    if not is_plain(replace(plan, max_error=None)):
        raise InputError("A teacher takes no --method, --k, --budget, --where or --labels.")
    if handle.schema.task == "score":
        raise InputError("A teacher gives classes, label sets or entities, not scores.")
    timeout = DEFAULT_TIMEOUT if teacher_timeout is None else teacher_timeout
    if not (isinstance(timeout, Real) and 0 < float(timeout) < math.inf):
        raise InputError(f"--teacher-timeout is {timeout!r}. Give a number of seconds.")
    check_count("max_calls", calls := DEFAULT_CALLS if max_calls is None else max_calls, 0)
    if callable(teacher):
        asked: Teacher = FunctionTeacher(teacher, teacher_model)
    elif handle.schema.kind in ("text", "pair"):
        from nearfit.api.teaching.endpoint import Endpoint

        patience = PATIENCE_IN_A_SERVER if math.isfinite(period) else PATIENCE
        asked = Endpoint(str(teacher), teacher_model, float(timeout), patience)
    else:
        raise InputError("A teacher at a URL reads texts. For this model, give a Python function.")
    return Teaching(handle, asked, float(plan.max_error), calls, period)


def taught_rows(
    teaching: "Teaching", rows: Iterable[InputRow], evidence: int, piped: bool
) -> Iterator[tuple[InputRow, Prediction]]:
    try:
        for lot in bulk.batches_so_far(rows) if piped else bulk.batches(rows, AT_ONCE):
            yield from zip(lot, teaching.predict([row.input for row in lot], evidence), strict=True)
    finally:
        teaching.save()


def is_plain(plan: Plan) -> bool:
    return plan == Plan(evidence=plan.evidence)


class Teaching:
    """Threads may share it."""

    def __init__(
        self,
        handle: ModelHandle,
        teacher: Teacher,
        max_error: float,
        most_calls: int,
        period: float,
    ) -> None:
        self._handle, self.teacher, self.max_error = handle, teacher, max_error
        self.random = np.random.default_rng()
        known, key = _ledgers.setdefault(handle.folder, {}), (teacher.name, max_error)
        self._ledger = known.get(key) or known.setdefault(key, Ledger(proxy(handle.folder), *key))
        self._calls = Calls(teacher, self._ledger.pending, most_calls, period)

    def of(self, handle: ModelHandle) -> "Teaching":
        """Teach one customer's part of the model, within the same cap on calls."""
        teaching = copy.copy(self)
        teaching._handle = handle
        return teaching

    def plan(self, evidence: int) -> Plan:
        return Plan(evidence=max(evidence, self.teacher.examples_shown))

    def predict(self, inputs: Sequence[Input], evidence: int) -> list[Prediction]:
        answers = []
        for start in range(0, len(inputs), AT_ONCE):
            lot = inputs[start : start + AT_ONCE]
            answers += self.taught(lot, self._handle.predict(lot, self.plan(evidence)), evidence)
        if len(inputs) > 1:  # One at a time, they are saved each second.
            with self._ledger.lock:
                self._ledger.save_if_changed()
        return answers

    def save(self) -> None:
        with self._ledger.lock:
            self._ledger.save()

    def summary(self) -> dict[str, Any]:
        with self._ledger.lock:
            return summary(self._ledger.control)

    def untaught(self, guesses: Sequence[Prediction], evidence: int) -> list[Prediction]:
        """Mark the answers that the teacher would be asked about. Nothing is spent or stored."""
        with self._ledger.lock:
            least = self._ledger.control.threshold
        return [own_answer(guess, evidence, guess.margin >= least) for guess in guesses]

    def taught(
        self, inputs: Sequence[Input], guesses: Sequence[Prediction], evidence: int
    ) -> list[Prediction]:
        open_ones = {n: guess for n, guess in enumerate(guesses) if _is_guess(guess)}
        keys = {n: digest(inputs[n], self._handle.tenant) for n in open_ones}
        with self._calls.batch() as batch:
            try:
                said = self._settled(inputs, open_ones, keys, batch)
            finally:
                self._store({key: inputs[n] for n, key in keys.items()}, batch)
        answers = [own_answer(guess, evidence, n not in said) for n, guess in enumerate(guesses)]
        output = OUTPUTS[self._handle.schema.task]
        for n, own in said.items():
            if isinstance(own, NoneOfThese):
                answers[n] = replace(answers[n].withheld(), answered_by="teacher")
            elif not isinstance(own, Failure):
                kept = {
                    name: getattr(answers[n], name) for name in ("base", "evidence", "nearness")
                }
                kept |= {"guess": guesses[n].label, "rung": "teacher", "answered_by": "teacher"}
                answers[n] = replace(
                    output.certain(own, inputs[n], {}), score=None, scores={}, **kept
                )
        return answers

    def _store(self, inputs: Mapping[bytes, Input], batch: Batch) -> None:
        name = self.teacher.name
        if new := [
            Example(inputs[key], own, meta={MODEL_LABELLED: name})
            for key, own in batch.targets.items()
            if not isinstance(own, Failure)
        ]:
            changes.add(self._handle, new, Author(name), kind=changes.TAUGHT)

    def _settled(
        self,
        inputs: Sequence[Input],
        guesses: Mapping[int, Prediction],
        keys: Mapping[int, bytes],
        batch: Batch,
    ) -> dict[int, Target | Failure]:
        """Ask about the unsure inputs, and check some of the others."""
        ledger, places, replies = self._ledger, list(guesses), batch.targets
        margins = np.array([guess.margin for guess in guesses.values()])
        wrong: dict[int, bool | None] = {}
        with ledger.lock:
            ledger.save_if_due()  # A folder that cannot be written fails before anything is spent.
            chances = ledger.control.chances(margins).tolist()
            draws = self.random.random(len(margins)).tolist()
        while True:
            with ledger.lock:
                decision = ledger.control.decide(chances, draws, wrong)
                if not decision.wanted:
                    self._learn(margins, wrong, decision)
                    return {places[at]: replies[keys[places[at]]] for at in wrong}
            wanted = {at: places[at] for at in decision.wanted}
            new = (n for n in wanted.values() if keys[n] not in replies)
            self._calls.ask(
                self._handle.store(),
                {keys[n]: _question(inputs[n], guesses[n]) for n in new},
                batch,
            )
            wrong |= {at: _disagrees(replies[keys[n]], guesses[n]) for at, n in wanted.items()}

    def _learn(self, margins: Any, wrong: Mapping[int, bool | None], decision: Decision) -> None:
        self._ledger.control.learn(margins, wrong, decision)
        if not wrong:
            return
        self._ledger.save()
        if is_out_of_reach(control := self._ledger.control):
            warn(
                self._ledger.warned,
                f"So far, even its surest answers disagree with {self.teacher.name} more often "
                f"than {control.max_error:g}, so nearfit goes on asking about every input. More "
                "examples, a refit or a higher --max-error may let it answer alone.",
            )


def _disagrees(reply: Target | Failure, guess: Prediction) -> bool | None:
    if isinstance(reply, Failure):
        return True if isinstance(reply, UnknownLabel) else None
    return reply != guess.target


def _is_guess(answer: Prediction) -> bool:
    return answer.rung != "memory" and not answer.no_answer


def _question(value: Input, guess: Prediction) -> Question:
    """People's examples stand nearest to the input, since they outrank the teacher's own."""
    nearest = {item.id: item.example for item in guess.evidence}.values()
    return Question(
        value, sorted(nearest, key=lambda example: bool(teacher_of(example))), guess.scores
    )


def own_answer(guess: Prediction, evidence: int, sure: bool = True) -> Prediction:
    if len(guess.evidence) > evidence:
        entities = tuple(replace(e, evidence=e.evidence[:evidence]) for e in guess.entities)
        guess = replace(guess, evidence=guess.evidence[:evidence], entities=entities)
    if _is_guess(guess) and not sure:
        return replace(guess, answered_by="nearfit", no_answer="unsure", guess=guess.label)
    return replace(guess, answered_by="memory" if guess.rung == "memory" else "nearfit")
