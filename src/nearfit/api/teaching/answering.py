"""Answer what the model is sure of, ask a teacher about the rest, and store what it says."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
from numpy.random import default_rng

from nearfit.api import bulk, changes
from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.calls import Batch, Calls, warn
from nearfit.api.teaching.control import Control
from nearfit.api.teaching.failures import Failure, NoneOfThese, NotSent, UnknownLabel
from nearfit.api.teaching.function import Ask, FunctionTeacher
from nearfit.api.teaching.ledger import Ledger, is_out_of_reach, summary
from nearfit.api.teaching.teacher import Question, Teacher
from nearfit.core.errors import InputError, check_count
from nearfit.core.limits import DEFAULT_CALLS, DEFAULT_TIMEOUT
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import MODEL_LABELLED, Example, Input, Partial, Target, teacher_of
from nearfit.formats.readers import InputRow
from nearfit.model.tasks import OUTPUTS
from nearfit.model.taxonomy import presented
from nearfit.store.codec import digest
from nearfit.store.folder import Folder
from nearfit.store.history import Author

AT_ONCE = 32  # inputs, after which the teacher's answers are stored and count
# Seconds that an input waits for a busy teacher. A server's callers have timeouts of their own.
PATIENCE, PATIENCE_IN_A_SERVER = 120, 5
NEAR_EXAMPLES = 5  # among which people's are looked for, to try the teacher on
_ledgers: WeakKeyDictionary[Folder, dict[tuple[str, float | None], Ledger]] = WeakKeyDictionary()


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
    return Teaching(handle, asked, plan.max_error and float(plan.max_error), calls, period)


def taught_rows(
    teaching: "Teaching", rows: Iterable[InputRow], plan: Plan, piped: bool
) -> Iterator[tuple[InputRow, Prediction]]:
    try:
        for batch in bulk.batches_so_far(rows) if piped else bulk.batches(rows, AT_ONCE):
            answers = teaching.predict([row.input for row in batch], plan.evidence, plan.top_labels)
            yield from zip(batch, answers, strict=True)
    finally:
        teaching.save()


def is_plain(plan: Plan) -> bool:
    return plan == Plan(evidence=plan.evidence, top_labels=plan.top_labels)


class Teaching:
    """Threads may share it."""

    def __init__(
        self,
        handle: ModelHandle,
        teacher: Teacher,
        max_error: float | None,
        most_calls: int,
        period: float,
    ) -> None:
        self._handle, self.teacher, self.max_error = handle, teacher, max_error
        self.random = default_rng()
        known, key = _ledgers.setdefault(handle.folder, {}), (teacher.name, max_error)
        self._ledger = known.get(key) or known.setdefault(key, Ledger(proxy(handle.folder), *key))
        self._calls = Calls(teacher, self._ledger.pending, most_calls, period)

    def of(self, handle: ModelHandle) -> "Teaching":
        """Teach one customer's part of the model, within the same cap on calls."""
        teaching = copy.copy(self)
        teaching._handle = handle
        return teaching

    def plan(self, evidence: int, top_labels: int | None = None) -> Plan:
        needed = max(evidence, self.teacher.examples_shown, NEAR_EXAMPLES)
        return Plan(evidence=needed, top_labels=top_labels)

    def predict(
        self, inputs: Sequence[Input], evidence: int, top_labels: int | None = None
    ) -> list[Prediction]:
        answers = []
        for start in range(0, len(inputs), AT_ONCE):
            batch = inputs[start : start + AT_ONCE]
            answers += self.taught(
                batch, self._handle.predict(batch, self.plan(evidence, top_labels)), evidence
            )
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
            least = self._ledger.control.threshold()
        return [own_answer(guess, evidence, guess.margin >= least) for guess in guesses]

    def taught(
        self, inputs: Sequence[Input], guesses: Sequence[Prediction], evidence: int
    ) -> list[Prediction]:
        """Ask about the unsure ones among a batch of inputs, and store what the teacher says."""
        places = [place for place, guess in enumerate(guesses) if _is_guess(guess)]
        keys = [digest(inputs[place], self._handle.tenant) for place in places]
        open_inputs, open_guesses = [inputs[n] for n in places], [guesses[n] for n in places]
        with self._calls.batch() as batch:
            try:
                asked = self._ask(open_inputs, open_guesses, keys, batch)
            finally:
                self._store(dict(zip(keys, open_inputs, strict=True)), batch)
        self._calls.warn_of_failures(batch)
        if asked:
            self._audit(open_guesses)
        said = {places[n]: batch.targets[keys[n]] for n in asked}
        answers = [own_answer(guess, evidence, n not in said) for n, guess in enumerate(guesses)]
        labels = self._handle.store().labels.read()
        for place, target in said.items():
            answer = _teachers_answer(target, inputs[place], answers[place])
            (answers[place],) = presented(labels, [answer], answer.top_labels)
        return answers

    def _ask(
        self,
        inputs: Sequence[Input],
        guesses: Sequence[Prediction],
        keys: Sequence[bytes],
        batch: Batch,
    ) -> list[int]:
        """Ask about the unsure inputs, and check some of the others. Gives their places."""
        ledger, wrong = self._ledger, dict[int, bool | None]()
        margins = np.array([guess.margin for guess in guesses])
        with ledger.lock:
            ledger.save_if_due()  # A folder that cannot be written fails before anything is spent.
            chances = ledger.control.chances(margins).tolist()
            draws = self.random.random(len(margins)).tolist()
        while True:
            with ledger.lock:
                decision = ledger.control.decide(margins, chances, draws, wrong)
                if not decision.wanted:
                    ledger.control.learn(margins, wrong, decision)
                    ledger.control.counts.update(batch.spent)
                    if wrong:
                        ledger.save()
                        self._warn_if_out_of_reach(ledger.control)
                    return [*wrong]
            new = (n for n in decision.wanted if keys[n] not in batch.targets)
            questions = {keys[n]: _question(inputs[n], guesses[n]) for n in new}
            self._calls.ask(self._handle.store(), questions, batch)
            for n in decision.wanted:
                wrong[n] = _disagrees(batch.targets[keys[n]], guesses[n].target)

    def _store(self, inputs: Mapping[bytes, Input], batch: Batch) -> None:
        name = self.teacher.name
        if examples := [
            Example(inputs[key], target, meta={MODEL_LABELLED: name})
            for key, target in batch.targets.items()
            if not isinstance(target, Failure)
        ]:
            changes.add(self._handle, examples, Author(name), kind=changes.TAUGHT)

    def _audit(self, guesses: Sequence[Prediction]) -> None:
        """Try the teacher on people's examples near these inputs, to see how often it is wrong."""
        ledger = self._ledger
        with ledger.lock:
            due, done = ledger.control.audits_due, {*ledger.control.audits}
        near = {
            item.id: (item.example, guess)
            for guess in (guesses if due else ())
            for item in guess.evidence
            if not (teacher_of(item.example) or isinstance(item.example.target, Partial))
            and str(item.id) not in done
        }
        picked = {b"%d" % number: near[number] for number in [*near][:due]}
        if not picked:
            return
        with self._calls.batch() as batch:
            questions = {
                key: _question(example.input, guess, without=example.id)
                for key, (example, guess) in picked.items()
            }
            self._calls.ask(self._handle.store(), questions, batch)
        with ledger.lock:
            ledger.control.counts.update(batch.spent)
            for key, (example, _) in picked.items():
                if not isinstance(target := batch.targets[key], NotSent):
                    wrong = None if isinstance(target, Failure) else target != example.target
                    ledger.control.audits[str(example.id)] = wrong
            ledger.save()

    def _warn_if_out_of_reach(self, control: Control) -> None:
        if not is_out_of_reach(control):
            return
        advice = "More examples or a refit may let it answer alone."
        if control.max_error:
            advice = (
                f"If the teacher is wrong that often, --max-error {control.max_error:g} cannot be "
                "met: leave it out, and nearfit aims at being as right as the teacher. If not, "
                "more examples, a refit or a higher --max-error may let it answer alone."
            )
        warn(
            self._ledger.warned,
            "out of reach",
            f"So far, about {control.risk.noise:.0%} of even its surest answers disagree with "
            f"{self.teacher.name}, so nearfit goes on asking about every input. {advice}",
        )


def _teachers_answer(target: Target | Failure, value: Input, guess: Prediction) -> Prediction:
    if isinstance(target, NoneOfThese):
        return replace(guess.withheld(), answered_by="teacher")
    if isinstance(target, Failure):
        return guess
    return replace(
        OUTPUTS[guess.task].certain(target, value, {}),
        score=None,
        scores={},
        base=guess.base,
        evidence=guess.evidence,
        nearness=guess.nearness,
        guess=guess.label,
        rung="teacher",
        answered_by="teacher",
    )


def _disagrees(reply: Target | Failure, guess: Target | None) -> bool | None:
    if isinstance(reply, Failure):
        return True if isinstance(reply, UnknownLabel) else None
    return reply != guess


def _is_guess(answer: Prediction) -> bool:
    return answer.rung != "memory" and not answer.no_answer


def _question(value: Input, guess: Prediction, without: int = 0) -> Question:
    """People's examples stand nearest to the input, since they outrank the teacher's own."""
    nearest = {item.id: item.example for item in guess.evidence if item.id != without}.values()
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
